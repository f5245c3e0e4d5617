"""The tables of a CTF job: RELION's joint tables, their unflagged copies, and quality.star."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Table, format_star
from relion_mc.formats.summary import MovieSummary
from relion_mc.job.ctf.series import GEOMETRY_TABLE
from relion_mc.job.ctf.tables import CTF_LABELS, ctf_columns, joint_path, quality_columns
from relion_mc.job.ctffind.flags import Sources
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.notes import NOTES_NAME
from relion_mc.job.outputs.series_tables import VERSION, SeriesTables
from relion_mc.job.outputs.table_files import Columns, JobTable, MovieTable, Row, TableState, write_synced
from relion_mc.job.settings import JobSettings

SPECTRA_TABLE = "power_spectra_fits.star"


def _fit_columns(job: JobSettings, rows: Sequence[Row]) -> Columns:
    return ctf_columns(rows, with_phase=bool(job.ctf and any(job.ctf.phase_shift_deg)))


def _micrograph_columns(job: JobSettings, sources: Sources, rows: Sequence[Row]) -> Columns:
    columns = {labels.UNWEIGHTED: [entry.movie for entry, _ in rows]} if sources.unweighted else {}
    columns[labels.MICROGRAPH] = [entry.micrograph for entry, _ in rows]
    columns[labels.GROUP] = [str(entry.optics_group) for entry, _ in rows]
    return columns | _fit_columns(job, rows)


def _quality_columns(rows: Sequence[Row]) -> Columns:
    columns = quality_columns(rows)
    return {
        labels.MICROGRAPH: [entry.micrograph for entry, _ in rows],
        "mcFlagged": columns.pop("mcCtfFlagged"),
        "mcReason": columns.pop("mcCtfReason"),
        **columns,
    }


@dataclass(frozen=True)
class SpectraTable:
    """All tilts in one block, without the columns that RELION's display would show in place of the fits."""

    path: str
    job: JobSettings

    def write(self, state: TableState) -> None:
        tilts = [row for series in state.listing.series or () for row in series.tilts.rows()]
        listed = [
            row
            for row, entry in zip(tilts, state.listing.entries, strict=True)
            if entry.movie in state.finished
        ]
        left_out = (labels.MICROGRAPH, labels.MOVIE, *CTF_LABELS)
        shared = [label for label in (listed[0] if listed else ()) if all(label in row for row in listed)]
        columns = {label: [row[label] for row in listed] for label in shared if label not in left_out}
        write_synced(
            self.path, format_star({"": Table(columns | _fit_columns(self.job, state.rows()))}, VERSION)
        )

    def close(self) -> None:
        """There are no working files."""


def joint_table(
    job: JobSettings,
    sources: Sources,
    is_tomography: bool,
    rename: Callable[[str], str],
    includes: Callable[[MovieSummary], bool],
) -> JobTable:
    """RELION's table of the images that `includes` accepts. Its files' names pass through `rename`."""
    path = rename(joint_path(job.output_dir, is_tomography))
    if is_tomography:
        return SeriesTables(
            path, job.output_dir, rename, functools.partial(_fit_columns, job), CTF_LABELS, None, includes
        )
    columns = functools.partial(_micrograph_columns, job, sources)
    return MovieTable(
        path, "micrographs", columns, lambda state: format_star({"optics": state.listing.optics}), includes
    )


def job_tables(job: JobSettings, sources: Sources, is_tomography: bool) -> list[JobTable]:
    tables = [
        joint_table(job, sources, is_tomography, str, lambda _: True),
        joint_table(job, sources, is_tomography, naming.unflagged, lambda one: not one.flagged),
        MovieTable(job.output_dir + naming.QUALITY_TABLE, "quality", _quality_columns, lambda _: ""),
    ]
    if is_tomography:
        tables.append(SpectraTable(job.output_dir + SPECTRA_TABLE, job))
    return tables


def table_files(job: JobSettings, listing: Listing) -> Iterator[tuple[str, str]]:
    """Each file that covers the job or a tilt series, with its owner for messages."""
    joint = joint_path(job.output_dir, listing.series is not None)
    others = (
        naming.QUALITY_TABLE,
        naming.FAILED_TABLE,
        naming.PDF_REPORT,
        NOTES_NAME,
        SPECTRA_TABLE,
        GEOMETRY_TABLE,
    )
    for path in (joint, naming.unflagged(joint), *(job.output_dir + name for name in others)):
        yield path, "the job itself"
    for series in listing.series or ():
        path = naming.series_table(job.output_dir, series.tilts.path)
        yield from ((name, series.tilts.path) for name in (path, naming.unflagged(path)))
