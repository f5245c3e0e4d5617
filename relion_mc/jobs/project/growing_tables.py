"""Writes the import's tables in a watch, where a new movie must not cost the bytes of all earlier ones."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from relion_mc.formats.atomic import write_durably
from relion_mc.formats.relion.star import Block, Table, format_rows, format_star
from relion_mc.runner.store.table_files import GrowingFile


class _Written(NamedTuple):
    """A file as it stands. `start` is its text up to the first row of its last table, and that row.

    `names` is that table's first column.
    """

    file: GrowingFile
    start: str
    names: list[str]


class GrowingTables:
    """STAR files whose last table gains rows at its end, and keeps those whose first value stays."""

    def __init__(self) -> None:
        self._written: dict[Path, _Written] = {}

    def write(self, path: Path, blocks: Mapping[str, Block]) -> None:
        """Add the new rows. The file is written whole if anything before them has changed."""
        name, table = list(blocks.items())[-1]
        if not isinstance(table, Table):
            write_durably(path, format_star(blocks))
            return
        first_row = Table({label: values[:1] for label, values in table.columns.items()})
        start = format_star({**blocks, name: first_row})
        old, names = self._written.pop(path, None), list(next(iter(table.columns.values()), ()))
        if old and old.start == start and old.names == names[: len(old.names)] and _append(old, table):
            self._written[path] = old._replace(names=names)
            return
        if old:
            old.file.close()
        write_durably(path, format_star(blocks))
        self._written[path] = _Written(GrowingFile(str(path)), start, names)

    def close(self) -> None:
        """Remove the working files."""
        for written in self._written.values():
            written.file.close()


def _append(written: _Written, table: Table) -> bool:
    """False where the file system has no hard links."""
    new_rows = format_rows(values[len(written.names) :] for values in table.columns.values())
    with contextlib.suppress(OSError):
        written.file.append(new_rows)
        return True
    return False
