"""Running a job from Python, and reading its results."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relion_mc.api.arguments import as_path
from relion_mc.conversion import convert
from relion_mc.formats.summary import CtfSummary, MovieSummary
from relion_mc.job import run
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.stored_job import read_job
from relion_mc.job.settings import JobSettings, JobSummary

if TYPE_CHECKING:
    import pandas

# Fields of MovieSummary that are no column as they stand.
COMPOSITE_FIELDS = ("movie", "root", "motion_px", "ctf", "provenance")
# Fields of CtfSummary whose names would not tell that they are the CTF's.
PREFIXED_CTF_FIELDS = ("figure_of_merit", "resolution_angstrom", "reason", "image")


def run_job(job: JobSettings, *, quiet: bool = False) -> JobSummary:
    """Correct a job's movies and write its files, printing progress as `relion_mc motioncorr` does.

    Bad movies are skipped, and named in the summary. Bad settings raise InputError, as do failed movies
    if the job is strict or none finished. A signal or the abort file ends the job early, with
    `stopped_by` set. Under an MPI launcher every rank must make this call, with the same settings.
    A `quiet` job prints nothing; its warnings are in its reports.
    """
    return run.run_job(_completed(convert("job", job, JobSettings)), quiet=quiet)


def _completed(job: JobSettings) -> JobSettings:
    """The job with ~ expanded in its paths, and with what only its `correction` says taken from there."""
    changes: dict[str, Any] = {
        field.name: as_path(field.name, getattr(job, field.name))
        for field in dataclasses.fields(job)
        if field.name.endswith(("_path", "_dir")) and getattr(job, field.name)
    }
    changes["inputs"] = tuple(as_path("inputs", name) for name in job.inputs)
    given = job.correction
    changes["pre_exposure_e_per_a2"] = job.pre_exposure_e_per_a2 or given.pre_exposure_e_per_a2
    has_list = any(name.lower().endswith(".star") for name in job.inputs)
    if given is not JobSettings.correction and not has_list:
        for name in ("pixel_size_angstrom", "voltage_kv"):
            if getattr(job, name) is None:
                changes[name] = getattr(given, name)
    return dataclasses.replace(job, **changes)


def read_results(job: JobSummary | str | os.PathLike[str]) -> "pandas.DataFrame":
    """A job's results, with a row for each movie that its table lists.

    `job` is its summary, its folder or its joint table. The job may be running, or be one of RELION's.
    `micrograph` and `record` are paths from the working folder. What is not known is NaN or empty.
    """
    import pandas

    stored = read_job(job.table if isinstance(job, JobSummary) else as_path("job", job))
    rows = [_row(summary, stored.project) for summary in stored.summaries]
    return pandas.DataFrame(rows, columns=None if rows else list(_row(MovieSummary(movie="", root=""), "")))


def _row(summary: MovieSummary, project: str) -> dict[str, Any]:
    total_px, early_px, late_px = summary.motion_px
    row = {
        "movie": summary.movie,
        "micrograph": str(Path(project, summary.root + naming.IMAGE_SUFFIXES["micrograph"])),
        "record": str(Path(project, summary.root + naming.RECORD_SUFFIX)),
        "motion_angstrom": total_px * summary.pixel_size_angstrom,
        "early_motion_angstrom": early_px * summary.pixel_size_angstrom,
        "late_motion_angstrom": late_px * summary.pixel_size_angstrom,
    }
    for field in dataclasses.fields(summary):
        if field.name not in COMPOSITE_FIELDS:
            row[field.name] = getattr(summary, field.name)
    return row | _ctf_columns(summary.ctf) if summary.ctf else row


def _ctf_columns(ctf: CtfSummary) -> dict[str, Any]:
    columns = {"defocus_angstrom": ctf.defocus_angstrom, "astigmatism_angstrom": ctf.astigmatism_angstrom}
    for name, value in dataclasses.asdict(ctf).items():
        columns[f"ctf_{name}" if name in PREFIXED_CTF_FIELDS else name] = value
    return columns
