"""Gathers what logfile.pdf shows."""

from collections.abc import Mapping
from pathlib import Path

from relion_mc.formats.atomic import replacing
from relion_mc.formats.relion.record import MotionRecord, read_record
from relion_mc.job.outcome import Finished
from relion_mc.job.outputs import naming
from relion_mc.job.settings import JobSettings, JobSummary
from relion_mc.motion.model import Motion
from relion_mc.report.pdf import document
from relion_mc.report.pdf.contents import Contents, MovieDetail, MovieRow
from relion_mc.report.preview import PREVIEW_SUFFIX


def write_logfile(
    job: JobSettings,
    results: list[Finished],
    summary: JobSummary,
    devices: str,
    records: Mapping[Finished, MotionRecord],
) -> None:
    """`records` are those at hand; the others are read as they are needed."""
    contents = Contents(
        title=job.output_dir,
        rows=[_row(result) for result in results],
        load=lambda index: _detail(job, results[index].movie, records.get(results[index])),
        failures=summary.failed,
        facts=_facts(job, devices),
    )
    with replacing(job.output_dir + naming.PDF_REPORT) as file:
        document.write_pdf(file, contents, job.movie_pages)


def _row(result: Finished) -> MovieRow:
    return MovieRow(result.movie, *result.motion_px, **(vars(result.verdict) if result.verdict else {}))


def _detail(job: JobSettings, movie: str, record: MotionRecord | None) -> MovieDetail:
    root = naming.output_root(job.output_dir, movie)
    record, preview = record or read_record(root + naming.RECORD_SUFFIX), Path(root + PREVIEW_SUFFIX)
    dose = record.dose_per_frame_e_per_a2
    return MovieDetail(
        motion=Motion(record.movie_shape[1:], record.global_px, record.field_px, record.polynomial),
        pixel_size_angstrom=record.pixel_size_angstrom,
        dose_per_frame_e_per_a2=dose,
        prior_dose_e_per_a2=record.pre_exposure_e_per_a2 + dose * (record.first_frame - 1),
        preview=preview.read_bytes() if preview.exists() else None,
    )


def _facts(job: JobSettings, devices: str) -> list[tuple[str, str]]:
    settings = job.correction
    local = f"{settings.local_model}, {settings.patches[0]} x {settings.patches[1]} patches"
    weighting = "weighted" if settings.dose_weighting else "not weighted"
    gain = f"{job.gain_path}, --gain_rot {job.gain_rot} --gain_flip {job.gain_flip}"
    return [
        ("Input", job.inputs[0] + (" ..." if len(job.inputs) > 1 else "")),
        ("Gain", gain if job.gain_path else "none"),
        ("Frames", f"{job.first_frame} to {job.last_frame or 'last'}, binning {settings.bin_factor:g}"),
        ("Dose", f"{settings.dose_per_frame_e_per_a2:g} e/Å² a frame, {weighting}"),
        ("Local motion", local if settings.wants_local_motion else "none"),
        ("Device", devices),
    ]
