"""A movie's summary, from its motion record and the files beside it."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.relion.record import MotionRecord, accumulated_motion, read_record
from relion_mc.formats.summary import MovieSummary, Provenance
from relion_mc.job.motioncorr import provenance
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.identity import file_stamp

LOG_LINE_OF_IMAGE = "Written: "


def summarize(
    record: MotionRecord,
    root: str,
    cutoff_e_per_a2: float,
    images: list[str],
    record_stamp: tuple[int, int],
    movie_stamp: tuple[int, ...] = (),
    project: str = "",
) -> MovieSummary:
    """`images` are the suffixes of those that were written with the record. Paths start from `project`."""
    verdict: dict[str, Any] = asdict(record.verdict) if record.verdict else {}
    modified_ns = file_stamp(str(Path(project, record.movie_name)))[1]
    frames = record.movie_shape[0]
    return MovieSummary(
        movie=record.movie_name,
        root=root,
        frames=frames,
        pixel_size_angstrom=record.pixel_size_angstrom,
        bin_factor=record.bin_factor,
        voltage_kv=record.voltage_kv,
        dose_e_per_a2=frames * record.dose_per_frame_e_per_a2,
        acquired_s=modified_ns / 1e9 if modified_ns else math.nan,
        motion_px=accumulated_motion(record, cutoff_e_per_a2),
        **verdict.pop("measures", {}),
        **verdict,
        provenance=Provenance(
            flags=provenance.recorded_flags(record),
            movie_identity=record.extra_blocks.get(provenance.SOURCES_BLOCK, {}).get(
                provenance.MOVIE_IDENTITY, ""
            ),
            movie_stamp=movie_stamp,
            record_stamp=record_stamp,
            images=tuple((suffix, file_stamp(root + suffix)[0]) for suffix in images),
        ),
    )


def read_result(root: str, cutoff_e_per_a2: float, project: str = "") -> MovieSummary | None:
    """None unless the record and the micrograph are whole. Other images count if they are the record's."""
    micrograph = naming.IMAGE_SUFFIXES["micrograph"]
    stamp = file_stamp(root + naming.RECORD_SUFFIX)
    if not stamp[0] or not mrc.is_complete(root + micrograph):
        return None
    try:
        record = read_record(root + naming.RECORD_SUFFIX)
    except InputError:
        return None
    images = [s for s in _written_with(record, root) if s == micrograph or mrc.is_complete(root + s)]
    return summarize(record, root, cutoff_e_per_a2, images, stamp, project=project)


def _written_with(record: MotionRecord, root: str) -> list[str]:
    """The suffixes of a record's images. Release 0.1 named them only in the log, and RELION nowhere."""
    if sources := record.extra_blocks.get(provenance.SOURCES_BLOCK):
        return sources.get(provenance.IMAGES, "").split(",")
    suffixes = list(naming.IMAGE_SUFFIXES.values())
    try:
        log = Path(root + naming.LOG_SUFFIX).read_text(errors="surrogateescape") if record.verdict else ""
    except OSError:
        log = ""
    name, lines = Path(root).name, [line for line in log.splitlines() if line.startswith(LOG_LINE_OF_IMAGE)]
    return [s for s in suffixes if any(line.endswith(f"/{name}{s}") for line in lines)] or suffixes
