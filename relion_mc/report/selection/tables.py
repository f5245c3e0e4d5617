"""The tables of a selection: the kept micrographs for RELION, and the rejected ones with their reasons."""

import os
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from relion_mc.errors import InputError
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Table, write_star

KEPT_TABLE = "micrographs.star"
KEPT_SERIES_TABLE = "selected_tilt_series.star"
SERIES_FOLDER = "tilt_series"
REJECTED_TABLE = "rejected.star"
REJECTED_BLOCK = "rejected"
TILT_SERIES_VERSION = 50001


def check_folder(folder: Path, input_table: Path) -> None:
    """Refuse a folder in which the selection would replace its input, or another job's tables."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--o: expected a folder, found the file {folder}")
    if folder.resolve() == input_table.parent.resolve():
        raise InputError(f"--o: expected a folder of its own, found that of the input {input_table}")
    if not (folder / REJECTED_TABLE).exists():
        for name in (KEPT_TABLE, KEPT_SERIES_TABLE, SERIES_FOLDER):
            if (folder / name).exists():
                raise InputError(
                    f"{folder}: expected a new folder or an earlier selection, found another job's {name}; "
                    "choose another --o"
                )


def write_micrographs(folder: Path, optics: Table, rows: Table, is_kept: Sequence[bool]) -> Path:
    """Write the kept rows, with all their columns."""
    write_star(folder / KEPT_TABLE, {"optics": optics, "micrographs": _rows_of(rows, is_kept)})
    return folder / KEPT_TABLE


def write_tilt_series(
    folder: Path, project: Path, series: Table, tilts: Sequence[Table], is_kept: Sequence[bool]
) -> Path:
    """Write a table for each row of `series` that keeps any of its `tilts`, and last the global one."""
    (folder / SERIES_FOLDER).mkdir(exist_ok=True)
    paths: list[Path] = []
    has_tilts, first = [], 0
    for name, rows in zip(series[labels.SERIES_NAME], tilts, strict=True):
        kept, first = _rows_of(rows, is_kept[first : first + len(rows)]), first + len(rows)
        has_tilts.append(len(kept) > 0)
        if len(kept):
            path = folder / SERIES_FOLDER / Path(rows.path).name
            if path in paths:  # Tables of one name may come from several folders.
                path = path.with_stem(f"{path.stem}_{len(has_tilts)}")
            write_star(path, {name: kept}, TILT_SERIES_VERSION)
            paths.append(path)
    listed = _rows_of(series, has_tilts)
    listed.columns[labels.SERIES_FILE] = [_from_project(path, project) for path in paths]
    write_star(folder / KEPT_SERIES_TABLE, {"global": listed}, TILT_SERIES_VERSION)
    return folder / KEPT_SERIES_TABLE


def _rows_of(table: Table, is_kept: Sequence[bool]) -> Table:
    return Table({label: list(compress(values, is_kept)) for label, values in table.columns.items()})


def _from_project(path: Path, project: Path) -> str:
    """RELION reads the names in its tables from the project's folder."""
    name = os.path.relpath(path, project)
    return str(path.resolve()) if name.startswith("..") else name
