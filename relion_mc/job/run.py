"""Runs a job, alone or as one of several MPI ranks."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from relion_mc.errors import RelionMcError
from relion_mc.job.control.launcher import detect_launch
from relion_mc.job.control.lock import claim_folder
from relion_mc.job.control.signals import StopRequests
from relion_mc.job.motioncorr.work import MotionCorrection
from relion_mc.job.scheduling.communicator import Communicator, join_ranks
from relion_mc.job.scheduling.follower import Follower
from relion_mc.job.scheduling.leader import Leader
from relion_mc.job.scheduling.messages import End
from relion_mc.job.settings import JobSettings, JobSummary
from relion_mc.job.work import Work
from relion_mc.report.collection import Collection
from relion_mc.report.console import Console
from relion_mc.report.events import Listener


def run_job(job: JobSettings, *, quiet: bool = False) -> JobSummary:
    """Correct a job's movies and write its files, printing progress as `relion_mc motioncorr` does.

    Bad movies are skipped, and named in the summary. Bad settings raise InputError, as do failed movies
    if the job is strict or none finished. A signal or the abort file ends the job early, with
    `stopped_by` set. Under an MPI launcher every rank must make this call, with the same settings.
    A `quiet` job prints nothing; its warnings are in its reports.
    """
    return run_work(MotionCorrection(job), quiet=quiet)


def run_work(work: Work, *, quiet: bool = False, listeners: Sequence[Listener] = ()) -> JobSummary:
    """Run any kind of work, as `run_job` runs motion correction. The `listeners` get its events too."""
    communicator = join_ranks()
    with StopRequests(work.job.pipeline_control) as stop, contextlib.closing(communicator):
        if communicator.rank:
            return Follower(work.job, communicator, stop).run()
        console = Console(Collection(work.job.watch), bool(detect_launch().launcher), work.noun)
        return _lead(work, communicator, stop, listeners if quiet else [console, *listeners])


def _lead(
    work: Work, communicator: Communicator, stop: StopRequests, listeners: Sequence[Listener]
) -> JobSummary:
    summary, output_dir = None, work.job.output_dir
    try:
        with contextlib.ExitStack() as folder:
            try:
                Path(output_dir).mkdir(parents=True, exist_ok=True)
                folder.enter_context(claim_folder(output_dir))
            except OSError as error:
                raise RelionMcError(f"cannot write to the folder {output_dir}: {error.strerror}") from error
            summary = Leader(work, communicator, stop, listeners).run()
        return summary
    finally:
        for rank in communicator.peers:
            communicator.send(rank, End(summary))
