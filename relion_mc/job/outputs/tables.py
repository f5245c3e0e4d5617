"""The tables that cover the whole job."""

import functools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from relion_mc.errors import InputError
from relion_mc.formats.atomic import write_text
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Table, Value, format_star, format_value, quote, write_star
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.outcome import Finished
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.result_columns import result_columns
from relion_mc.job.outputs.series_tables import write_tilt_series
from relion_mc.job.settings import JobSettings

# The type of each output node in RELION 3.1, and its label in RELION 5.
MICROGRAPHS_NODE = (1, "MicrographGroupMetadata.star.relion.motioncorr")
TILT_SERIES_NODE = (1, "TomogramGroupMetadata.star.relion.tomo.motioncorr")
PDF_NODE = (13, "LogFile.pdf.relion.motioncorr")
APOSTROPHE = os.fsdecode("\N{RIGHT SINGLE QUOTATION MARK}".encode())


def joint_table(job: JobSettings, listing: Listing | None) -> str:
    is_tomography = listing is not None and listing.series is not None
    return job.output_dir + (naming.TILT_SERIES_TABLE if is_tomography else naming.JOINT_TABLE)


def table_files(job: JobSettings, listing: Listing) -> Iterator[tuple[str, str]]:
    """Each file that covers the job or a tilt series, with its owner for messages."""
    joint = joint_table(job, listing)
    others = (naming.QUALITY_TABLE, naming.FAILED_TABLE, naming.OUTPUT_NODES, naming.PDF_REPORT)
    for path in (joint, naming.unflagged(joint), *(job.output_dir + name for name in others)):
        yield path, "the job itself"
    for series in listing.series or ():
        path = naming.series_table(job.output_dir, series.tilts.path)
        yield from ((name, series.tilts.path) for name in (path, naming.unflagged(path)))


def write_tables(
    job: JobSettings, listing: Listing, finished: Mapping[str, Finished], failed: Mapping[str, str]
) -> None:
    """Write all the tables, the one that later jobs need most first."""
    unflagged = {movie: result for movie, result in finished.items() if not result.is_flagged}
    if listing.series is None:
        joint, text = joint_table(job, listing), _format_micrographs(job, listing, finished)
        write_text(joint, text)
        if len(unflagged) < len(finished):
            text = _format_micrographs(job, listing, unflagged)
        write_text(naming.unflagged(joint), text)
    else:
        write_tilt_series(job, listing.series, finished, str)
        write_tilt_series(job, listing.series, unflagged, naming.unflagged)
    _write_quality(job, listing, finished)
    _write_failures(job, listing, failed)


def write_output_nodes(job: JobSettings, listing: Listing) -> None:
    """Tell RELION what an External job has made."""
    joint, kind = joint_table(job, listing), MICROGRAPHS_NODE if listing.series is None else TILT_SERIES_NODE
    nodes = {joint: kind, naming.unflagged(joint): kind, job.output_dir + naming.PDF_REPORT: PDF_NODE}
    table = Table.from_rows(
        {labels.NODE_NAME: path, labels.NODE_TYPE: number, labels.NODE_TYPE_LABEL: label}
        for path, (number, label) in nodes.items()
        if Path(path).exists()
    )
    write_star(job.output_dir + naming.OUTPUT_NODES, {"output_nodes": table})


def _format_micrographs(job: JobSettings, listing: Listing, finished: Mapping[str, Finished]) -> str:
    binned = [
        format_value(size * job.correction.bin_factor) for size in listing.optics.numbers(labels.PIXEL_SIZE)
    ]
    optics = Table({**listing.optics.columns, labels.BINNED_PIXEL_SIZE: binned})
    entries = [entry for entry in listing.entries if entry.movie in finished]
    columns = result_columns(
        job, [finished[entry.movie] for entry in entries], [entry.optics_group for entry in entries]
    )
    return format_star({"optics": optics, "micrographs": Table(columns)})


def _write_quality(job: JobSettings, listing: Listing, finished: Mapping[str, Finished]) -> None:
    results = (finished[entry.movie] for entry in listing.entries if entry.movie in finished)
    verdicts = {result.movie: result.verdict for result in results if result.verdict}
    columns = {
        labels.MICROGRAPH: [naming.output_root(job.output_dir, movie) + ".mrc" for movie in verdicts],
        labels.MOVIE: list(verdicts),
        "mcModel": [verdict.model for verdict in verdicts.values()],
        "mcScore": [format_value(verdict.score) for verdict in verdicts.values()],
        "mcFlagged": ["1" if verdict.flagged else "0" for verdict in verdicts.values()],
        "mcReason": [_prose(verdict.reason) for verdict in verdicts.values()],
    }
    write_star(job.output_dir + naming.QUALITY_TABLE, {"quality": Table(columns)})


def _write_failures(job: JobSettings, listing: Listing, failed: Mapping[str, str]) -> None:
    """A movie list with the causes, which another job can take as its input."""
    path = Path(job.output_dir, naming.FAILED_TABLE)
    if not failed and not listing.missing:
        path.unlink(missing_ok=True)
        return
    rows: list[dict[str, Value]] = [
        {
            labels.MOVIE: _on_one_line(entry.movie),
            labels.GROUP: entry.optics_group,
            labels.PRE_EXPOSURE: entry.pre_exposure_e_per_a2 - job.pre_exposure_e_per_a2,
            "mcCause": _prose(failed[entry.movie]),
        }
        for entry in listing.entries
        if entry.movie in failed
    ]
    series = [{labels.SERIES_FILE: name, "mcCause": _prose(cause)} for name, cause in listing.missing]
    blocks = {
        "optics": listing.optics,
        "movies": Table.from_rows(rows),
        "tilt_series": Table.from_rows(series),
    }
    write_star(path, blocks)


@functools.lru_cache(maxsize=256)
def _prose(text: str) -> str:
    """A sentence as a value. The starfile package would end it at any quote, even an apostrophe."""
    return _on_one_line(text.replace('"', APOSTROPHE).replace("'", APOSTROPHE))


def _on_one_line(text: str) -> str:
    """Text that a STAR file can hold, whatever a damaged header or an odd name put in it."""
    try:
        quote(text)
    except InputError:
        return " ".join(text.replace('"', "'").split())
    return text.replace("\0", "?")
