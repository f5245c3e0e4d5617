"""RELION 5's tilt-series tables, with the results of their tilts."""

from collections.abc import Callable, Mapping
from pathlib import Path

from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Table, Value, write_star
from relion_mc.job.inputs.listing import Series
from relion_mc.job.outcome import Finished
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.result_columns import RESULT_LABELS, result_columns
from relion_mc.job.settings import JobSettings

VERSION = 50001


def write_tilt_series(
    job: JobSettings, series: list[Series], finished: Mapping[str, Finished], rename: Callable[[str], str]
) -> None:
    """Write the tables of the `finished` tilts, under names passed through `rename`; the global one last."""
    rows: list[dict[str, Value]] = []
    for one in series:
        path = rename(naming.series_table(job.output_dir, one.tilts.path))
        kept = [row for row, movie in enumerate(one.tilts[labels.MOVIE]) if movie in finished]
        if not kept:
            continue
        columns = {
            label: [values[row] for row in kept]
            for label, values in one.tilts.columns.items()
            if label not in RESULT_LABELS
        }
        columns |= result_columns(job, [finished[movie] for movie in columns[labels.MOVIE]])
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_star(path, {one.name: Table(columns)}, VERSION)
        row: dict[str, Value] = {
            label: value for label, value in one.row.items() if label != labels.BINNED_PIXEL_SIZE
        }
        row[labels.SERIES_FILE] = path
        row[labels.SERIES_PIXEL_SIZE] = float(one.row[labels.PIXEL_SIZE]) * job.correction.bin_factor
        rows.append(row)
    write_star(rename(job.output_dir + naming.TILT_SERIES_TABLE), {"global": Table.from_rows(rows)}, VERSION)
