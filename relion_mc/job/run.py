"""Runs a job, alone or as one of several MPI ranks."""

import contextlib
from pathlib import Path

from relion_mc.errors import RelionMcError
from relion_mc.job.control.lock import claim_folder
from relion_mc.job.control.signals import StopRequests
from relion_mc.job.scheduling.communicator import Communicator, join_ranks
from relion_mc.job.scheduling.follower import Follower
from relion_mc.job.scheduling.leader import Leader
from relion_mc.job.scheduling.messages import End
from relion_mc.job.settings import JobSettings, JobSummary


def run_job(job: JobSettings) -> JobSummary:
    """Correct a job's movies and write its files, printing progress as `relion_mc motioncorr` does.

    Bad movies are skipped, and named in the summary. Bad settings raise InputError, as do failed movies
    if the job is strict or none finished. A signal or the abort file ends the job early, with
    `stopped_by` set. Under an MPI launcher every rank must make this call, with the same settings.
    """
    communicator = join_ranks()
    with StopRequests(job.pipeline_control) as stop, contextlib.closing(communicator):
        return (
            Follower(job, communicator, stop).run() if communicator.rank else _lead(job, communicator, stop)
        )


def _lead(job: JobSettings, communicator: Communicator, stop: StopRequests) -> JobSummary:
    summary = None
    try:
        with contextlib.ExitStack() as folder:
            try:
                Path(job.output_dir).mkdir(parents=True, exist_ok=True)
                folder.enter_context(claim_folder(job.output_dir))
            except OSError as error:
                raise RelionMcError(
                    f"cannot write to the folder {job.output_dir}: {error.strerror}"
                ) from error
            summary = Leader(job, communicator, stop).run()
        return summary
    finally:
        for rank in communicator.peers:
            communicator.send(rank, End(summary))
