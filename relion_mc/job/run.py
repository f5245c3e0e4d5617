"""Runs a job, alone or as one of several MPI ranks."""

import contextlib
from pathlib import Path

from relion_mc.errors import RelionMcError
from relion_mc.job.follower import Follower
from relion_mc.job.leader import Leader
from relion_mc.job.lock import claim_folder
from relion_mc.job.messages import End
from relion_mc.job.mpi import Team, join_team
from relion_mc.job.settings import JobSettings, JobSummary
from relion_mc.job.stop import StopRequests


def run_job(job: JobSettings) -> JobSummary:
    """Correct a job's movies and write its files, printing progress as `relion_mc motioncorr` does.

    Bad movies are skipped, and named in the summary. Bad settings raise InputError, as do failed movies
    if the job is strict or none finished. A signal or the abort file ends the job early, with
    `stopped_by` set. Under an MPI launcher every rank must make this call, with the same settings.
    """
    team = join_team()
    with StopRequests(job.pipeline_control) as stop, contextlib.closing(team):
        return Follower(job, team, stop).run() if team.rank else _lead(job, team, stop)


def _lead(job: JobSettings, team: Team, stop: StopRequests) -> JobSummary:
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
            summary = Leader(job, team, stop).run()
        return summary
    finally:
        for rank in team.peers:
            team.send(rank, End(summary))
