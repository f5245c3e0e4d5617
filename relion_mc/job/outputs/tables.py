"""The tables that any kind of job writes: its failures, and its outputs for RELION's pipeliner."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from relion_mc.errors import InputError
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Table, Value, format_star, quote, write_star
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.table_files import write_synced
from relion_mc.job.settings import JobSettings

APOSTROPHE = os.fsdecode("\N{RIGHT SINGLE QUOTATION MARK}".encode())
PIPELINE = "default_pipeline.star"
# RELION 4 calls by these names what RELION 5 calls by the keys.
RELION_4_TYPES = {"MicrographGroupMetadata": "MicrographsData"}


class Node(NamedTuple):
    """The type of an output in RELION 3.1, and its label in RELION 5."""

    number: int
    label: str


def write_output_nodes(output_dir: str, nodes: Mapping[str, Node]) -> None:
    """Tell RELION which of these files an External job has made."""
    types = RELION_4_TYPES if _is_relion_4_project() else {}
    rows: list[dict[str, Value]] = []
    for path, (number, label) in nodes.items():
        kind, dot, keywords = label.partition(".")
        label = types.get(kind, kind) + dot + keywords
        if Path(path).exists():
            rows.append({labels.NODE_NAME: path, labels.NODE_TYPE: number, labels.NODE_TYPE_LABEL: label})
    write_star(output_dir + naming.OUTPUT_NODES, {"output_nodes": Table.from_rows(rows)})


def _is_relion_4_project() -> bool:
    """The node of the imported movies has the type that the project's RELION gives such lists."""
    try:
        pipeline = Path(PIPELINE).read_bytes()
    except OSError:
        return False
    return b"MicrographMoviesData." in pipeline and b"GroupMetadata." not in pipeline


def write_failures(job: JobSettings, listing: Listing, failed: Mapping[str, str]) -> None:
    """A movie list with the causes, which another job can take as its input."""
    path = job.output_dir + naming.FAILED_TABLE
    rows: list[dict[str, Value]] = [
        {
            labels.MOVIE: _on_one_line(entry.movie),
            labels.GROUP: entry.optics_group,
            labels.PRE_EXPOSURE: entry.pre_exposure_e_per_a2 - job.pre_exposure_e_per_a2,
            "mcCause": prose(failed[entry.movie]),
        }
        for entry in (listing.entries if failed else ())
        if entry.movie in failed
    ]
    series: list[dict[str, Value]] = []
    for name, cause in listing.missing:
        if listing.series is None:
            row: dict[str, Value] = {
                labels.MOVIE: _on_one_line(name),
                labels.GROUP: 1,
                labels.PRE_EXPOSURE: 0.0,
            }
            rows.append({**row, "mcCause": prose(cause)})
        else:
            series.append({labels.SERIES_FILE: name, "mcCause": prose(cause)})
    if rows or series:
        blocks = {"movies": Table.from_rows(rows), "tilt_series": Table.from_rows(series)}
        write_synced(path, format_star({"optics": listing.optics, **blocks}))
    else:
        Path(path).unlink(missing_ok=True)


@functools.lru_cache(maxsize=256)
def prose(text: str) -> str:
    """A sentence as a value. The starfile package would end it at any quote, even an apostrophe."""
    return _on_one_line(text.replace('"', APOSTROPHE).replace("'", APOSTROPHE))


def _on_one_line(text: str) -> str:
    """Text that a STAR file can hold, whatever a damaged header or an odd name put in it."""
    try:
        quote(text)
    except InputError:
        return " ".join(text.replace('"', "'").split())
    return text.replace("\0", "?")
