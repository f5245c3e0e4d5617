"""STAR files: written in RELION's dialect, and read as people save them.

Values stay text, so a column that is only carried along keeps its spelling. Labels lack their
leading underscore, and block names their `data_`.
"""

import functools
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise, repeat

from relion_mc.errors import InputError
from relion_mc.formats.atomic import write_text
from relion_mc.formats.source import PathName, decode_text, read_text_bytes

Value = str | int | float

# A quote closes a value only where a blank or the end of the line follows it. RELION puts a bell
# character before one that must not.
_WORD = re.compile(r"""\#.*|"(.*?)(?<!\a)"(?=\s|$)|'(.*?)'(?=\s|$)|(\S+)""", re.ASCII)
_NEEDS_SCANNING = re.compile(r"""["'#\x1c-\x1f]""")
# RELION needs no quotes for a #, an apostrophe or a backslash inside a value, but other readers do.
_QUOTED_INSIDE, _QUOTED_AT_START = r"[\s#'\\]", r"""["_;]|data_|loop_"""
_NEEDS_QUOTES = re.compile(rf"{_QUOTED_INSIDE}|^(?:$|{_QUOTED_AT_START})", re.ASCII)
_LOOP = re.compile(r"loop_(?:[\s#]|$)")
_COLUMN_NUMBER = re.compile(r"#\d+(?=\s+_)")


@dataclass
class Table:
    """A loop.

    Attributes:
        columns: The values of each label, in the file's order.
        path: The file it was read from, for messages.
        lines: The line of each row in that file, counted from 1.
    """

    columns: dict[str, list[str]] = field(default_factory=dict)
    path: str = field(default="", compare=False)
    lines: Sequence[int] = field(default=(), compare=False)

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, Value]]) -> "Table":
        """A table of rows that all have the first one's labels."""
        rows = list(rows)
        labels = rows[0] if rows else {}
        return cls({label: [format_value(row[label]) for row in rows] for label in labels})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __contains__(self, label: str) -> bool:
        return label in self.columns

    def __getitem__(self, label: str) -> list[str]:
        if label not in self.columns:
            found = ", ".join(self.columns) or "none"
            raise InputError(f"{self.path}: expected a column {label}, found {found}")
        return self.columns[label]

    def rows(self) -> list[dict[str, str]]:
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*self.columns.values(), strict=True)]

    def where(self, row: int) -> str:
        """The file and line of a row, to start a message with."""
        return f"{self.path}, line {self.lines[row]}" if row < len(self.lines) else self.path

    def numbers(self, label: str) -> list[float]:
        """A column of finite numbers."""
        texts = self[label]
        with suppress(ValueError):
            if all(map(math.isfinite, numbers := list(map(float, texts)))):
                return numbers
        row = next(row for row, text in enumerate(texts) if not math.isfinite(_float_or_nan(text)))
        raise _not_a_number(texts[row], label, self.where(row))


Block = Table | dict[str, str]


def parse_number(text: str, label: str, where: str) -> float:
    """A finite number, or an error that starts with `where`."""
    number = _float_or_nan(text)
    if not math.isfinite(number):
        raise _not_a_number(text, label, where)
    return number


def _float_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _not_a_number(text: str, label: str, where: str) -> InputError:
    return InputError(f"{where}: expected a number for {label}, found {text[:60]!r}")


def read_star(path: PathName) -> dict[str, Block]:
    """The blocks of a file by name: a Table for a loop, a dict for a list."""
    return parse_star(decode_text(read_text_bytes(path), path), os.fspath(path))


def read_tables(path: PathName) -> dict[str, Table]:
    """The blocks of a file as tables: one of a single row may be saved as a list."""
    return as_tables(read_star(path), os.fspath(path))


def as_tables(blocks: Mapping[str, Block], path: str) -> dict[str, Table]:
    """Turn each list among the blocks of the file `path` into a table of one row."""
    return {
        name: block if isinstance(block, Table) else Table({k: [v] for k, v in block.items()}, path)
        for name, block in blocks.items()
    }


def parse_star(text: str, path: str) -> dict[str, Block]:
    """The blocks of text with LF line ends. `path` names it in messages."""
    stripped = map(str.strip, text.split("\n"), repeat(" \t\f\v"))
    lines = [(number, line) for number, line in enumerate(stripped, 1) if line and line[0] != "#"]
    for number, line in lines[:1]:
        if not line.startswith("data_"):
            raise InputError(f"{path}, line {number}: expected a STAR block (data_...), found {line[:60]!r}")
    starts: dict[str, int] = {}
    is_in_loop = False
    for index in [index for index, (_, line) in enumerate(lines) if line[0] == "d" and line[:5] == "data_"]:
        (number, line), following = lines[index], lines[index + 1][1] if index + 1 < len(lines) else ""
        if is_in_loop and _is_row(line, following):
            continue
        name = line.split()[0][5:]
        if name in starts:
            raise InputError(f"{path}, line {number}: expected one block data_{name}, found a second")
        starts[name], is_in_loop = index, following.startswith("loop_")
    bodies = (lines[start + 1 : end] for start, end in pairwise([*starts.values(), len(lines)]))
    return {name: _parse_block(body, path) for name, body in zip(starts, bodies, strict=True)}


def _is_row(line: str, following: str) -> bool:
    """Tell a row that starts with a file such as data_1/a.tif or data_1.tif from the start of a block."""
    first, *rest = line.partition(" #")[0].partition("\t#")[0].split()
    return bool(rest) or "/" in first or ("." in first and not following.startswith(("loop_", "_")))


def _parse_block(body: list[tuple[int, str]], path: str) -> Block:
    if body and _LOOP.match(body[0][1]):
        return _parse_loop([(body[0][0], body[0][1].removeprefix("loop_")), *body[1:]], path)
    values: dict[str, str] = {}
    for number, line in body:
        words = split_line(line, path, number)
        if line[0] != "_" or len(words) != 2:
            raise InputError(
                f"{path}, line {number}: expected a label and one value, or loop_ at the start "
                f"of the block, found {line[:60]!r}"
            )
        _check_new(words[0][1:], values, path, number)
        values[words[0][1:]] = words[1]
    return values


def _parse_loop(body: list[tuple[int, str]], path: str) -> Table:
    """The lines from `loop_` on, less that word. Labels may share a line; rows may not."""
    columns: dict[str, list[str]] = {}
    label_lines = 0
    for number, line in body:
        words = _COLUMN_NUMBER.sub("", line).partition("#")[0].split()
        if (label_lines and not words) or any(word[0] != "_" or "/" in word for word in words):
            break
        label_lines += 1
        for word in words:
            _check_new(word[1:], columns, path, number)
            columns[word[1:]] = []
    rows, width = body[label_lines:], len(columns)
    is_plain = _is_plain(" ".join([line for _, line in rows]))
    values: list[str] = []
    for number, line in rows:
        words = line.split() if is_plain else split_line(line, path, number)
        if len(words) != width:
            raise wrong_width(path, number, width, len(words))
        values += words
    columns = {label: values[index::width] for index, label in enumerate(columns)}
    return Table(columns, path, [number for number, _ in rows])


def wrong_width(path: str, number: int, expected: int, found: int) -> InputError:
    """The error for a row with too many or too few values."""
    hint = "; a name with blanks needs quotes" if 0 < expected < found else ""
    return InputError(f"{path}, line {number}: expected {expected} values, found {found}{hint}")


def _check_new(label: str, seen: Mapping[str, object], path: str, number: int) -> None:
    if label in seen:
        raise InputError(f"{path}, line {number}: expected {label} once in the block, found it twice")


def _is_plain(text: str) -> bool:
    """Whether blanks alone part the values: there is no quote, no comment, and no unusual white space."""
    return text.isascii() and not _NEEDS_SCANNING.search(text)


def split_line(line: str, path: str, number: int) -> list[str]:
    """The values in a line, without their quotes or a comment. `number` is the line's, for messages."""
    if _is_plain(line):
        return line.split()
    words = []
    for match in _WORD.finditer(line):
        if match.lastindex == 3 and match[3][0] in "\"'":
            raise InputError(f"{path}, line {number}: expected a closing quote after {match[3][:60]}")
        if match.lastindex:
            words.append(match[match.lastindex].replace('\a"', '"'))
    return words


def format_value(value: Value) -> str:
    """Text as it is, and numbers as RELION spells them."""
    if not isinstance(value, float):
        return str(value)
    if 0 < abs(value) < 0.001 or abs(value) > 100_000:
        return f"{value:.6e}"
    return f"{value:.5f}" if value < 0 else f"{abs(value):.6f}"


def quote(text: str) -> str:
    """A value as it must stand in a file for RELION to read it back."""
    if not _NEEDS_QUOTES.search(text):
        return text
    if "\n" not in text and "\r" not in text:
        for mark in "\"'":
            if not re.search(mark + r"\s", text, re.ASCII):
                return mark + text + mark
    raise InputError(f"{text!r}: a STAR file cannot hold a line break, or both kinds of quote before blanks")


def _quote_all(column: list[str]) -> Iterable[str]:
    """Most columns need no quotes, and one search through all their values tells that many times sooner."""
    joined = "\0".join(["", *column, ""])
    if re.search(_QUOTED_INSIDE, joined, re.ASCII) or re.search(rf"\0(?:\0|{_QUOTED_AT_START})", joined):
        return map(functools.cache(quote), column)
    return column


def block_heading(name: str, version: int = 30001) -> str:
    return f"\n# version {version}\n\ndata_{name}\n\n"


def loop_heading(labels: Iterable[str]) -> str:
    return "loop_\n" + "".join(f"_{label} #{index}\n" for index, label in enumerate(labels, 1))


def format_rows(columns: Iterable[list[str]]) -> str:
    """The lines of a table that has these columns, without its heading."""
    return "".join([" ".join(row) + "\n" for row in zip(*map(_quote_all, columns), strict=True)])


def format_star(blocks: Mapping[str, Table | Mapping[str, Value]], version: int = 30001) -> str:
    """The text of a file. A table with no rows is left out, as RELION does."""
    return "".join(
        block_heading(name, version) + "".join(_format_body(block)) + "\n"
        for name, block in blocks.items()
        if len(block)
    )


def _format_body(block: Table | Mapping[str, Value]) -> Iterator[str]:
    if isinstance(block, Table):
        yield loop_heading(block.columns)
        yield format_rows(block.columns.values())
    else:
        for label, value in block.items():
            yield f"_{label:<35} {quote(format_value(value))}\n"


def write_star(
    path: PathName, blocks: Mapping[str, Table | Mapping[str, Value]], version: int = 30001
) -> None:
    """Write a file, then rename it into place."""
    write_text(path, format_star(blocks, version))
