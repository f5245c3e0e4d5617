"""Reads RELION 5's tilt-series tables."""

from collections.abc import Mapping
from pathlib import Path

from relion_mc.errors import InputError
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Table, read_tables
from relion_mc.job.inputs import ctf_optics
from relion_mc.job.inputs.listing import Listing, Series
from relion_mc.job.inputs.optics import complete_optics, make_entries, overruled_flags
from relion_mc.job.outcome import Failed
from relion_mc.job.settings import JobSettings


def is_tilt_series_list(tables: Mapping[str, Table]) -> bool:
    return len(tables.get("global", ())) > 0


def read_tilt_series(listed: Table, job: JobSettings, column: str = labels.MOVIE) -> Listing:
    """Read the series that a global table names. Each serves as an optics group, and a bad one is skipped."""
    optics = complete_optics(listed, job)
    ctf_labels = ctf_optics.from_flags(job) if job.ctf else {}
    series, entries, missing = [], [], []
    for index, (name, path) in enumerate(
        zip(listed[labels.SERIES_NAME], listed[labels.SERIES_FILE], strict=True)
    ):
        row = {
            label: optics[label][index]
            for label in dict.fromkeys([*listed.columns, labels.PIXEL_SIZE, labels.VOLTAGE, *ctf_labels])
        }
        try:
            tilts = _read_tilts(path, name, column)
            entries += make_entries(tilts, [index + 1] * len(tilts), optics, job, name, column)
        except InputError as error:
            missing.append(Failed(path, str(error).removeprefix(f"{path}: ")))
            tilts = Table({labels.MOVIE: []}, path)
        series.append(Series(name, row, tilts))
    paths = (listed.path, *listed[labels.SERIES_FILE])
    return Listing(
        entries,
        optics,
        paths,
        series,
        missing,
        warnings=overruled_flags(optics, job) + ctf_optics.assumptions(listed, job),
    )


def _read_tilts(path: str, name: str, column: str) -> Table:
    if not Path(path).exists():
        raise InputError(f"the table of tilt series {name} does not exist")
    tables = read_tables(path)
    if name not in tables:
        found = ", ".join(f"data_{block}" for block in tables) or "none"
        raise InputError(f"{path}: expected a table data_{name}, found {found}")
    for label in (column, labels.PRE_EXPOSURE):
        if label not in tables[name]:
            raise InputError(f"{path}: expected a column {label} in data_{name}, found none")
    return tables[name]
