"""Tables on the disk: whole at every moment, even after a power cut, and cheap to extend."""

import contextlib
import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from relion_mc.errors import InputError
from relion_mc.formats.atomic import replacing, temporary_name
from relion_mc.formats.relion.star import Table, format_rows, format_star, format_value, quote
from relion_mc.runner.control.durable import sync

# An item and its summary.
Row = tuple[Any, Any]
Columns = dict[str, list[str]]

APOSTROPHE = os.fsdecode("\N{RIGHT SINGLE QUOTATION MARK}".encode())


@dataclass(frozen=True, eq=False)
class TableState:
    """The results from which a job's STAR files are written, as `JobTable.write` gets them.

    Attributes:
        listing: The input.
        finished: By key, the summary of each finished item.
        added: The rows that are new since the last write, if no other row has changed; else None.
        input_warnings: The job's warnings that follow from the input and the settings alone.
        failed: By key, the cause of each failure; None if the failures are as they were at the last write.
    """

    listing: Any
    finished: Mapping[str, Any]
    added: Sequence[Row] | None = None
    input_warnings: Sequence[str] = ()
    failed: Mapping[str, str] | None = None

    def rows(self) -> list[Row]:
        """Every finished input file with its summary, in the order of the input list."""
        return [(item, self.finished[item.key]) for item in self.listing.entries if item.key in self.finished]


class JobTable(ABC):
    """A file, or a set of files, that the runner rewrites as a job's results come. See `Job.tables`."""

    path: str

    @abstractmethod
    def write(self, state: TableState) -> None:
        """Bring the table up to date. A reader, or a power cut, must find it whole at every moment."""

    def files(self, listing: Any) -> Iterable[tuple[str, str]]:
        """Yield (path, name for messages) of each file that the table writes, to check for collisions."""
        return [(self.path, "the job itself")]

    def close(self) -> None:  # noqa: B027 (most tables have nothing to close)
        """Remove any working files. The table may still be written whole afterwards."""


@functools.lru_cache(maxsize=256)
def prose(text: str) -> str:
    """Return a sentence that can be one value of a STAR file, with typographic apostrophes for quotes.

    The starfile package would end the value at any plain quote or apostrophe.
    """
    return on_one_line(text.replace('"', APOSTROPHE).replace("'", APOSTROPHE))


def on_one_line(text: str) -> str:
    """Return a text that can be one value of a STAR file, such as an error message or an odd name.

    If it cannot be quoted as it is, line breaks become blanks and double quotes become single ones.
    """
    try:
        quote(text)
    except InputError:
        return " ".join(text.replace('"', "'").split())
    return text.replace("\0", "?")


def write_synced(path: str, text: str) -> None:
    """Replace a file in one step, and only after its new text has reached the disk."""
    with replacing(path) as file:
        file.write(os.fsencode(text))
        file.flush()
        sync(file.name)


class GrowingFile:
    """A STAR file that gains rows at its end, without its earlier rows being written again.

    Readers must never meet half a row. So rows go into a hidden second copy, which then changes places
    with the file, and the copy that comes back gets them with the next ones.
    """

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._spare: Path | None = None
        self._rows_missing_in_spare = b""

    def append(self, rows: str) -> None:
        """Add lines to the last table. Raises OSError where the file system has no hard links."""
        if self._spare is None:
            self._spare, self._rows_missing_in_spare = temporary_name(self._path), b""
            self._spare.write_bytes(self._path.read_bytes())
        new_rows = os.fsencode(rows)
        with self._spare.open("r+b") as file:
            file.seek(-1, os.SEEK_END)  # Over the blank line that ends the block.
            file.write(self._rows_missing_in_spare + new_rows + b"\n")
        sync(self._spare)
        (former := temporary_name(self._path)).hardlink_to(self._path)
        self._spare.replace(self._path)
        self._spare, self._rows_missing_in_spare = former, new_rows

    def close(self) -> None:
        """Remove the hidden second copy through which rows were added. Call it when no more will come."""
        if self._spare is not None:
            self._spare.unlink(missing_ok=True)
            self._spare = None


@dataclass(eq=False)
class ItemTable(JobTable):
    """A STAR file whose last block has a row for each finished input file.

    Attributes:
        path: The file.
        block: The name of that block.
        columns: Gives the values of some rows, by label.
        heading: Gives the text before that block, such as the optics table.
        includes: Tells from its summary whether an item has a row.
        has_fixed_rows: A row's values follow from its item and summary alone, so its text may be reused.
    """

    path: str
    block: str
    columns: Callable[[Sequence[Row]], Columns]
    heading: Callable[[TableState], str] = lambda _: ""
    includes: Callable[[Any], bool] = lambda _: True
    has_fixed_rows: bool = False
    _extensible_layout: tuple[str, list[str]] | None = field(default=None, init=False)
    # The rows and the labels of the last whole write, and the text of its block.
    _formatted: tuple[list[Row], list[str], str] = field(default_factory=lambda: ([], [], ""), init=False)

    def __post_init__(self) -> None:
        self._file = GrowingFile(self.path)

    def write(self, state: TableState) -> None:
        heading = self.heading(state)
        if state.added is not None and self._extensible_layout is not None:
            columns = self.columns([row for row in state.added if self.includes(row[1])])
            if (heading, list(columns)) == self._extensible_layout and self._append(columns):
                return
        self.close()
        rows = [row for row in state.rows() if self.includes(row[1])]
        labels, text = self._format(rows)
        if self.has_fixed_rows:
            self._formatted = rows, labels, text
        write_synced(self.path, heading + text)
        # A table with no rows is left out of its file, so there is nothing to extend.
        self._extensible_layout = (heading, labels) if rows else None

    def close(self) -> None:
        self._extensible_layout = None
        self._file.close()

    def _format(self, rows: list[Row]) -> tuple[list[str], str]:
        """The labels and the text of the block. The last text is reused if the rows only go on from it."""
        earlier, labels, text = self._formatted
        if earlier and rows[: len(earlier)] == earlier:
            if not (later := rows[len(earlier) :]):
                return labels, text
            if list(columns := self.columns(later)) == labels:
                return labels, text[:-1] + format_rows(columns.values()) + "\n"  # A blank line ends it.
        columns = self.columns(rows)
        return list(columns), format_star({self.block: Table(columns)})

    def _append(self, columns: Columns) -> bool:
        rows = format_rows(columns.values())
        with contextlib.suppress(OSError):
            if rows:
                self._file.append(rows)
            return True
        return False


def summary_table(path: str) -> ItemTable:
    """The default table of a job: each input file's name, whether and why it is flagged, and figures."""

    def columns(rows: Sequence[Row]) -> Columns:
        names = dict.fromkeys(name for _, summary in rows for name in summary.measures)
        return {
            "mcInput": [summary.key for _, summary in rows],
            "mcFlagged": [str(int(summary.flagged)) for _, summary in rows],
            "mcReason": [prose(summary.reason) for _, summary in rows],
            **{
                f"mc_{name}": [format_value(one.measures.get(name, -1.0)) for _, one in rows]
                for name in names
            },
        }

    return ItemTable(path, "results", columns)


def _plain_failures(listing: Any, failed: Sequence[tuple[Any, str]]) -> dict[str, Table]:
    causes = [*((item.key, cause) for item, cause in failed), *listing.missing]
    return {"failed": Table.from_rows({"mcInput": on_one_line(k), "mcCause": prose(c)} for k, c in causes)}


@dataclass(eq=False)
class FailureTable(JobTable):
    """A STAR file of the input files that failed, with causes. It exists only while there are any.

    Attributes:
        path: The file.
        blocks: Gives its tables by name, from the listing and from each failed item with its cause.
    """

    path: str
    blocks: Callable[[Any, Sequence[tuple[Any, str]]], dict[str, Table]] = _plain_failures

    def write(self, state: TableState) -> None:
        if (causes := state.failed) is None:
            return
        items = state.listing.entries if causes else ()
        failed = [(item, causes[item.key]) for item in items if item.key in causes]
        if failed or state.listing.missing:
            write_synced(self.path, format_star(self.blocks(state.listing, failed)))
        else:
            Path(self.path).unlink(missing_ok=True)
