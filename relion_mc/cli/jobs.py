"""What the commands that run a job share."""

from collections.abc import Callable

from relion_mc.device.select import preload
from relion_mc.job.control.launcher import detect_launch
from relion_mc.job.control.markers import Status
from relion_mc.job.scheduling import lane_process
from relion_mc.job.scheduling.messages import LeaderFailed
from relion_mc.job.scheduling.placement import likely_lane_processes, likely_uses_gpu
from relion_mc.job.settings import JobSettings, JobSummary


def start_devices(job: JobSettings) -> None:
    """Start CUDA and the lanes' processes. Call it before importing NumPy, so that all load side by side."""
    preload(job.device)
    if detect_launch().ranks == 1:
        lane_process.start_early(likely_lane_processes(job), likely_uses_gpu(job))


def exit_status(run: Callable[[], JobSummary]) -> Status:
    try:
        return Status.ABORTED if run().stopped_by else Status.SUCCESS
    except LeaderFailed:
        return Status.FAILURE
    finally:
        lane_process.end_unused()
