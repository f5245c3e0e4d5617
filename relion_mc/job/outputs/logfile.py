"""Gathers what logfile.pdf shows."""

from pathlib import Path

from relion_mc.formats.atomic import replacing
from relion_mc.formats.relion.record import read_record
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.results import JobResults
from relion_mc.job.settings import JobSettings
from relion_mc.motion.model import Motion
from relion_mc.report.pdf import document
from relion_mc.report.pdf.contents import Contents, MovieDetail, MovieRow
from relion_mc.report.preview import PREVIEW_SUFFIX


def write_logfile(job: JobSettings, results: JobResults) -> None:
    finished = results.in_order()
    contents = Contents(
        title=job.output_dir,
        rows=[MovieRow(s.movie, *s.motion_px, s.model, s.score, s.flagged, s.reason) for s in finished],
        load=lambda index: _detail(finished[index].root),
        failures=results.failures(),
        facts=results.facts,
    )
    with replacing(job.output_dir + naming.PDF_REPORT) as file:
        document.write_pdf(file, contents, job.movie_pages)


def _detail(root: str) -> MovieDetail:
    record, preview = read_record(root + naming.RECORD_SUFFIX), Path(root + PREVIEW_SUFFIX)
    dose = record.dose_per_frame_e_per_a2
    return MovieDetail(
        motion=Motion(record.movie_shape[1:], record.global_px, record.field_px, record.polynomial),
        pixel_size_angstrom=record.pixel_size_angstrom,
        dose_per_frame_e_per_a2=dose,
        prior_dose_e_per_a2=record.pre_exposure_e_per_a2 + dose * (record.first_frame - 1),
        preview=preview.read_bytes() if preview.exists() else None,
    )
