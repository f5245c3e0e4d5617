"""The tables of a motion correction job: RELION's joint tables, their unflagged copies, and quality.star."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from relion_mc.formats.relion import labels
from relion_mc.formats.relion.record import MEASURE_LABELS
from relion_mc.formats.relion.star import Table, format_star, format_value
from relion_mc.formats.summary import MovieSummary
from relion_mc.job.ctf import tables as ctf_tables
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.notes import NOTES_NAME
from relion_mc.job.outputs.series_tables import SeriesTables
from relion_mc.job.outputs.table_files import Columns, JobTable, MovieTable, Row, TableState
from relion_mc.job.outputs.tables import Node, prose
from relion_mc.job.settings import JobSettings

IMAGE_LABELS = {
    "unweighted": labels.UNWEIGHTED,
    "spectrum": labels.POWER_SPECTRUM,
    "even": labels.EVEN,
    "odd": labels.ODD,
    "micrograph": labels.MICROGRAPH,
}
MOTION_LABELS = (labels.MOTION_TOTAL, labels.MOTION_EARLY, labels.MOTION_LATE)
RESULT_LABELS = (*IMAGE_LABELS.values(), labels.METADATA, *MOTION_LABELS)
# In quality.star, for a measure that the movie's record does not hold. No measure can be negative.
UNKNOWN = -1.0

MICROGRAPHS_NODE = Node(1, "MicrographGroupMetadata.star.relion.motioncorr")
TILT_SERIES_NODE = Node(1, "TomogramGroupMetadata.star.relion.tomo.motioncorr")
PDF_NODE = Node(13, "LogFile.pdf.relion.motioncorr")


def job_tables(job: JobSettings, is_tomography: bool) -> list[JobTable]:
    # A table of fits that an earlier run left is kept true, even without --ctf.
    with_ctf = bool(job.ctf) or Path(ctf_tables.joint_path(job.output_dir, is_tomography)).exists()
    quality = MovieTable(
        job.output_dir + naming.QUALITY_TABLE,
        "quality",
        functools.partial(_quality_columns, with_ctf),
        _warnings,
        lambda one: bool(one.model),
    )
    return [
        joint_table(job, is_tomography, str, lambda _: True),
        joint_table(job, is_tomography, naming.unflagged, lambda one: not one.flagged),
        *(ctf_joint_tables(job, is_tomography) if with_ctf else ()),
        quality,
    ]


def joint_table(
    job: JobSettings,
    is_tomography: bool,
    rename: Callable[[str], str],
    includes: Callable[[MovieSummary], bool],
) -> JobTable:
    """RELION's table of the movies that `includes` accepts. Its files' names pass through `rename`."""
    path, factor = rename(_joint_path(job, is_tomography)), job.correction.bin_factor
    columns = functools.partial(result_columns, job, is_tomography)
    if is_tomography:
        return SeriesTables(path, job.output_dir, rename, columns, RESULT_LABELS, factor, includes)
    return MovieTable(path, "micrographs", columns, functools.partial(binned_optics, factor), includes)


def ctf_joint_tables(job: JobSettings, is_tomography: bool) -> list[JobTable]:
    return [
        ctf_joint_table(job, is_tomography, str, lambda _: True),
        ctf_joint_table(
            job,
            is_tomography,
            naming.unflagged,
            lambda one: not (one.flagged or (one.ctf and one.ctf.reason)),
        ),
    ]


def ctf_joint_table(
    job: JobSettings,
    is_tomography: bool,
    rename: Callable[[str], str],
    includes: Callable[[MovieSummary], bool],
) -> JobTable:
    """As `joint_table`, with the CTF fits, and without the movies that have none."""
    path, factor = rename(ctf_tables.joint_path(job.output_dir, is_tomography)), job.correction.bin_factor
    with_phase = bool(job.ctf and any(job.ctf.phase_shift_deg))

    def columns(rows: Sequence[Row]) -> Columns:
        return result_columns(job, is_tomography, rows) | ctf_tables.ctf_columns(rows, with_phase)

    def is_listed(one: MovieSummary) -> bool:
        return one.ctf is not None and includes(one)

    if is_tomography:
        replaced = (*RESULT_LABELS, *ctf_tables.CTF_LABELS)
        return SeriesTables(
            path, job.output_dir, lambda name: rename(_with_ctf(name)), columns, replaced, factor, is_listed
        )
    return MovieTable(path, "micrographs", columns, functools.partial(binned_optics, factor), is_listed)


def _with_ctf(series_table: str) -> str:
    return series_table.removesuffix(".star") + "_ctf.star"


def result_columns(job: JobSettings, is_tomography: bool, rows: Sequence[Row]) -> Columns:
    """The columns in RELION's order. Only tilt series list the half sums, and they have no optics groups."""
    images = set(naming.requested_images(job.correction)) - (set() if is_tomography else {"even", "odd"})
    suffixes = {
        label: naming.IMAGE_SUFFIXES[image] for image, label in IMAGE_LABELS.items() if image in images
    }
    suffixes[labels.METADATA] = naming.RECORD_SUFFIX
    columns = {label: [one.root + suffix for _, one in rows] for label, suffix in suffixes.items()}
    if not is_tomography:
        columns[labels.GROUP] = [str(entry.optics_group) for entry, _ in rows]
    for index, label in enumerate(MOTION_LABELS):
        columns[label] = [format_value(one.motion_px[index]) for _, one in rows]
    return columns


def binned_optics(bin_factor: float, state: TableState) -> str:
    optics = state.listing.optics
    binned = [format_value(size * bin_factor) for size in optics.numbers(labels.PIXEL_SIZE)]
    return format_star({"optics": Table({**optics.columns, labels.BINNED_PIXEL_SIZE: binned})})


def table_files(job: JobSettings, listing: Listing) -> Iterator[tuple[str, str]]:
    """Each file that covers the job or a tilt series, with its owner for messages."""
    joint = _joint_path(job, listing.series is not None)
    others = (naming.QUALITY_TABLE, naming.FAILED_TABLE, naming.OUTPUT_NODES, naming.PDF_REPORT, NOTES_NAME)
    for path in (joint, naming.unflagged(joint), *(job.output_dir + name for name in others)):
        yield path, "the job itself"
    if job.ctf:
        yield ctf_tables.joint_path(job.output_dir, listing.series is not None), "the job itself"
    for series in listing.series or ():
        path = naming.series_table(job.output_dir, series.tilts.path)
        if job.ctf:
            yield _with_ctf(path), series.tilts.path
        yield from ((name, series.tilts.path) for name in (path, naming.unflagged(path)))


def output_nodes(job: JobSettings, listing: Listing) -> dict[str, Node]:
    joint = _joint_path(job, listing.series is not None)
    kind = MICROGRAPHS_NODE if listing.series is None else TILT_SERIES_NODE
    fits = ctf_tables.joint_path(job.output_dir, listing.series is not None)
    fits_kind = ctf_tables.MICROGRAPHS_NODE if listing.series is None else ctf_tables.TILT_SERIES_NODE
    nodes = {joint: kind, naming.unflagged(joint): kind, job.output_dir + naming.PDF_REPORT: PDF_NODE}
    return nodes | {fits: fits_kind, naming.unflagged(fits): fits_kind}


def _joint_path(job: JobSettings, is_tomography: bool) -> str:
    return job.output_dir + (naming.TILT_SERIES_TABLE if is_tomography else naming.JOINT_TABLE)


def _warnings(state: TableState) -> str:
    """As comments: a second block would change what STAR libraries return for the file."""
    return "".join(f"# WARNING: {' '.join(text.split())}\n" for text in state.input_warnings)


def _quality_columns(with_ctf: bool, rows: Sequence[Row]) -> Columns:
    summaries = [summary for _, summary in rows]
    columns = {
        labels.MICROGRAPH: [one.root + naming.IMAGE_SUFFIXES["micrograph"] for one in summaries],
        labels.MOVIE: [one.movie for one in summaries],
        "mcModel": [one.model for one in summaries],
        "mcScore": [format_value(one.score) for one in summaries],
        "mcFlagged": ["1" if one.flagged else "0" for one in summaries],
        "mcReason": [prose(one.reason) for one in summaries],
    }
    for name, label in MEASURE_LABELS.items():
        values = (getattr(one, name) for one in summaries)
        columns[label] = [format_value(UNKNOWN if math.isnan(value) else value) for value in values]
    return columns | (ctf_tables.quality_columns(rows) if with_ctf else {})
