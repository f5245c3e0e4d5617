"""Tables on the disk: whole at every moment, even after a power cut, and cheap to extend."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from relion_mc.formats.atomic import replacing, temporary_name
from relion_mc.formats.relion.star import Table, format_star, quote
from relion_mc.formats.summary import MovieSummary
from relion_mc.job.control.durable import sync
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.outcome import Entry

Row = tuple[Entry, MovieSummary]
Columns = dict[str, list[str]]


@dataclass(frozen=True, eq=False)
class TableState:
    """What the tables are to say.

    Attributes:
        listing: The input.
        finished: By movie, its results.
        added: The rows that are new since the last write, if nothing else has changed; else None.
        input_warnings: Those that follow from the input and the settings alone.
    """

    listing: Listing
    finished: Mapping[str, MovieSummary]
    added: Sequence[Row] | None = None
    input_warnings: Sequence[str] = ()

    def rows(self) -> list[Row]:
        """All of them, in input order."""
        return [(e, self.finished[e.movie]) for e in self.listing.entries if e.movie in self.finished]


class JobTable(Protocol):
    @property
    def path(self) -> str: ...

    def write(self, state: TableState) -> None:
        """Bring the table up to date."""

    def close(self) -> None:
        """Remove any working files. The table may still be written whole."""


def write_synced(path: str, text: str) -> None:
    """Replace a file by text that has reached the disk."""
    with replacing(path) as file:
        file.write(os.fsencode(text))
        file.flush()
        sync(file.name)


class GrowingFile:
    """A STAR file that gains rows at its end, for twice their bytes.

    Readers must never meet half a row. So rows go into a hidden second copy, which then changes places
    with the file, and the copy that comes back gets them with the next ones.
    """

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._spare: Path | None = None
        self._rows_missing_in_spare = b""

    def append(self, rows: str) -> None:
        """Raises OSError where the file system has no hard links."""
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
        if self._spare is not None:
            self._spare.unlink(missing_ok=True)
            self._spare = None


@dataclass(eq=False)
class MovieTable:
    """A STAR file whose last block has a row for each finished movie.

    Attributes:
        path: The file.
        block: The name of that block.
        columns: The values of some rows.
        heading: The text before that block, such as the optics table.
        includes: Whether a movie has a row.
    """

    path: str
    block: str
    columns: Callable[[Sequence[Row]], Columns]
    heading: Callable[[TableState], str]
    includes: Callable[[MovieSummary], bool] = lambda _: True
    _extensible_layout: tuple[str, list[str]] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._file = GrowingFile(self.path)

    def write(self, state: TableState) -> None:
        heading = self.heading(state)
        if state.added is not None and self._extensible_layout is not None:
            columns = self.columns([row for row in state.added if self.includes(row[1])])
            if (heading, list(columns)) == self._extensible_layout and self._append(columns):
                return
        self.close()
        table = Table(self.columns([row for row in state.rows() if self.includes(row[1])]))
        write_synced(self.path, heading + format_star({self.block: table}))
        # A table with no rows is left out of its file, so there is nothing to extend.
        self._extensible_layout = (heading, list(table.columns)) if len(table) else None

    def close(self) -> None:
        self._extensible_layout = None
        self._file.close()

    def _append(self, columns: Columns) -> bool:
        rows = "".join(" ".join(map(quote, row)) + "\n" for row in zip(*columns.values(), strict=True))
        with contextlib.suppress(OSError):
            if rows:
                self._file.append(rows)
            return True
        return False
