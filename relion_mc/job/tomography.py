"""RELION 5's tilt-series tables, in and out."""

from collections.abc import Callable, Mapping
from pathlib import Path

from relion_mc.errors import InputError
from relion_mc.formats.star import Table, Value, read_tables, write_star
from relion_mc.job import naming
from relion_mc.job.listing import BINNED_PIXEL_SIZE, MOVIE, PIXEL_SIZE, PRE_EXPOSURE, VOLTAGE, Listing, Series
from relion_mc.job.optics import complete_optics, make_entries
from relion_mc.job.outcome import Failed, Finished
from relion_mc.job.result_columns import RESULT_LABELS, result_columns
from relion_mc.job.settings import JobSettings

VERSION = 50001
NAME, SERIES_FILE = "rlnTomoName", "rlnTomoTiltSeriesStarFile"


def is_tilt_series_list(tables: Mapping[str, Table]) -> bool:
    return len(tables.get("global", ())) > 0


def read_tilt_series(listed: Table, job: JobSettings) -> Listing:
    """Read the series that a global table names. Each serves as an optics group."""
    optics = complete_optics(listed, job)
    series, entries, missing = [], [], []
    for index, (name, path) in enumerate(zip(listed[NAME], listed[SERIES_FILE], strict=True)):
        row = {label: optics[label][index] for label in dict.fromkeys([*listed.columns, PIXEL_SIZE, VOLTAGE])}
        tilts = _read_tilts(path, name) if Path(path).exists() else None
        if tilts is None:
            missing.append(Failed(path, f"the table of tilt series {name} does not exist"))
            tilts = Table({MOVIE: []}, path)
        series.append(Series(name, row, tilts))
        entries += make_entries(tilts, [index + 1] * len(tilts), optics, job)
    return Listing(entries, optics, (listed.path, *listed[SERIES_FILE]), series, missing)


def _read_tilts(path: str, name: str) -> Table:
    tables = read_tables(path)
    if name not in tables:
        found = ", ".join(f"data_{block}" for block in tables) or "none"
        raise InputError(f"{path}: expected a table data_{name}, found {found}")
    for label in (MOVIE, PRE_EXPOSURE):
        if label not in tables[name]:
            raise InputError(f"{path}: expected a column {label} in data_{name}, found none")
    return tables[name]


def write_tilt_series(
    job: JobSettings, series: list[Series], finished: Mapping[str, Finished], rename: Callable[[str], str]
) -> None:
    """Write the tables of the `finished` tilts, under names passed through `rename`; the global one last."""
    rows: list[dict[str, Value]] = []
    for one in series:
        path = rename(naming.series_table(job.output_dir, one.tilts.path))
        kept = [row for row, movie in enumerate(one.tilts[MOVIE]) if movie in finished]
        if not kept:
            continue
        columns = {
            label: [values[row] for row in kept]
            for label, values in one.tilts.columns.items()
            if label not in RESULT_LABELS
        }
        columns |= result_columns(job, [finished[movie] for movie in columns[MOVIE]])
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_star(path, {one.name: Table(columns)}, VERSION)
        row: dict[str, Value] = {
            label: value for label, value in one.row.items() if label != BINNED_PIXEL_SIZE
        }
        row[SERIES_FILE] = path
        row["rlnTomoTiltSeriesPixelSize"] = float(one.row[PIXEL_SIZE]) * job.correction.bin_factor
        rows.append(row)
    write_star(rename(job.output_dir + naming.TILT_SERIES_TABLE), {"global": Table.from_rows(rows)}, VERSION)
