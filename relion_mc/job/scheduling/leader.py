"""Rank 0, or the only process: follows the plan, hands out movies, keeps the account and reports."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from relion_mc.detector.calibration import Calibration
from relion_mc.device.select import Devices
from relion_mc.errors import InputError, RelionMcError
from relion_mc.formats.relion.record import MotionRecord
from relion_mc.job.console import Console, count_line
from relion_mc.job.control.lock import is_claim_gone
from relion_mc.job.control.markers import Status, write_early_marker
from relion_mc.job.control.signals import StopRequests
from relion_mc.job.inputs.optics import ASSUMED_OPTICS
from relion_mc.job.movie_work import MovieWork
from relion_mc.job.outcome import Corrected, Failed, Finished
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.logfile import write_logfile
from relion_mc.job.outputs.results import JobResults
from relion_mc.job.outputs.resume import Index
from relion_mc.job.outputs.tables import write_output_nodes
from relion_mc.job.planner import Planner, Remark, Step, Update
from relion_mc.job.scheduling.communicator import Communicator
from relion_mc.job.scheduling.dispatcher import Dispatcher, News
from relion_mc.job.scheduling.messages import Ready, Signalled, Start
from relion_mc.job.scheduling.worker import Worker, open_devices
from relion_mc.job.settings import JobSettings, JobSummary
from relion_mc.report.pdf import document
from relion_mc.timing.summary import write_reports
from relion_mc.timing.timers import Timers
from relion_mc.version import __version__

# How long a job that is cut short waits for a silent rank.
STOPPING_TIMEOUT_S = 10.0
# Open MPI's mpirun follows its SIGTERM with SIGKILL a second later.
ROLL_CALL_S = 0.4


class Leader:
    def __init__(self, job: JobSettings, communicator: Communicator, stop: StopRequests) -> None:
        self._job, self._communicator, self._stop = job, communicator, stop
        self._start_s = time.perf_counter()
        self._timers, self._console = Timers(job.timing), Console()
        self._index, self._results, self._dispatcher = (
            Index(job),
            JobResults(job),
            Dispatcher(communicator, job.at_most),
        )
        self._descriptions: list[str] = []
        self._records: dict[Finished, MotionRecord] = {}
        self._fault: BaseException | None = None
        self._signal_name = self._abort_file = ""

    def run(self) -> JobSummary:
        planner = Planner(self._job, self._index, self._timers)
        self._guard(lambda: self._correct_movies(planner))
        if self._is_cut_short:
            self._communicator.timeout_s = min(self._communicator.timeout_s, STOPPING_TIMEOUT_S)
            with contextlib.suppress(OSError):  # At once, since a scheduler's kill may be close behind.
                self._results.refresh_tables()
        for step in (self._call_off, self._stop_workers, planner.halt, self._results.settle):
            self._guard(step)
        self._console.end_count()
        if self._fault is not None:
            raise self._fault
        return self._conclude()

    @property
    def _is_cut_short(self) -> bool:
        return bool(self._fault or self._signal_name or self._abort_file)

    @property
    def _stopped_by(self) -> str:
        """A signal is the usual end of a watch."""
        return self._abort_file or ("" if self._job.watch else self._signal_name)

    def _guard(self, step: Callable[[], None]) -> None:
        """Keep the first fault for later, so that the job still ends in good order."""
        try:
            step()
        except BaseException as error:
            self._fault = self._fault or error

    def _correct_movies(self, planner: Planner) -> None:
        dispatcher = self._dispatcher
        devices = open_devices(self._job, self._communicator)
        self._announce(devices)
        while True:
            interval_s = self._communicator.poll_interval_s
            for step in planner.steps(0 if dispatcher.is_working else interval_s):
                self._follow(step, devices)
            self._signal_name = self._signal_name or self._stop.signal_name
            self._abort_file = self._stop.abort_file()
            if self._is_cut_short or (planner.has_ended and not dispatcher.outstanding):
                return
            if self._job.watch:
                if dispatcher.is_spent:
                    return
                self._results.refresh_tables()
            dispatcher.hand_out()
            for news in dispatcher.collect(interval_s if dispatcher.is_working else 0):
                self._take(news)

    def _take_all(self, all_news: Iterable[News]) -> None:
        for news in all_news:
            self._guard(functools.partial(self._take, news))

    def _call_off(self) -> None:
        """Several ranks that are cut short leave a marker now, as their launcher may not let them end.

        A launcher that has lost a rank signals the others, so only its silence tells that from an abort.
        """
        is_urgent = self._is_cut_short and self._communicator.size > 1
        self._take_all(self._dispatcher.call_off(ROLL_CALL_S if is_urgent else 0))
        if not is_urgent:
            return
        if silent := self._dispatcher.silent_ranks:
            self._console.warn(
                f"no answer from rank {', '.join(map(str, silent))}, which may have been killed"
            )
        stopped = Status.ABORTED if self._stopped_by else Status.SUCCESS
        write_early_marker(self._job.pipeline_control, Status.FAILURE if silent or self._fault else stopped)

    def _stop_workers(self) -> None:
        self._take_all(self._dispatcher.dismiss())
        self._results.drop_overwritten(self._dispatcher.movies_in_work)

    def _announce(self, devices: Devices) -> None:
        ranks = f" (rank 0 of {self._communicator.size})" if self._communicator.size > 1 else ""
        self._console.say(f"relion_mc {__version__} on {devices.description}{ranks}")
        self._descriptions.append(devices.description)
        if devices.notice:
            self._console.warn_once(devices.notice, devices.notice)

    def _follow(self, step: Step, devices: Devices) -> None:
        match step:
            case Update():
                self._update(step)
            case Calibration():
                work = MovieWork(self._job, step, self._timers)
                self._records = work.records
                self._dispatcher.start(
                    Start(step.orientation), Worker(self._job, devices, self._timers, work)
                )
                document.preload()
            case Remark(text, is_warning):
                (self._console.warn if is_warning else self._console.say)(text)

    def _update(self, update: Update) -> None:
        is_first = self._results.listing is None
        self._results.set_listing(update.listing)
        for finished in update.finished:
            self._results.add_finished(finished, is_new=False)
        self._dispatcher.add(update.pending)
        self._console.count(0, self._dispatcher.outstanding)
        if is_first and self._job.watch:
            self._console.say(f"Watching {' '.join(self._job.inputs)}; results go to {self._job.output_dir}")
        elif is_first:
            counts = f"{self._dispatcher.outstanding} of {len(update.listing.entries)}"
            self._console.say(f"Correcting {counts} movies into {self._job.output_dir}")
        if is_first and update.listing.assumes_optics:
            self._console.say(ASSUMED_OPTICS)
        for failed in update.failed:
            self._skip(failed)
        for name, cause in update.listing.missing:
            self._console.warn_once(name, f"skipped {name}: {cause}")

    def _take(self, news: News) -> None:
        console = self._console
        match news:
            case Corrected(finished, warnings, cautions):
                self._check_folder()
                self._results.add_finished(finished, is_new=True)
                self._index.append(finished)
                for warning in warnings:
                    console.warn(warning if finished.movie in warning else f"{finished.movie}: {warning}")
                for topic, text in cautions:
                    console.warn_once(topic, text)
                console.count(1, self._dispatcher.outstanding)
            case Failed():
                self._skip(news)
                console.count(1, self._dispatcher.outstanding)
            case Ready(_, host, description, notice):
                if description not in self._descriptions:
                    self._descriptions.append(description)
                    console.say(f"Also on {description} ({host})")
                if notice:
                    console.warn_once(notice, f"{host}: {notice}")
            case Signalled(name):
                self._signal_name = self._signal_name or name
            case BaseException():
                self._fault = self._fault or news

    def _check_folder(self) -> None:
        """Writers would make a deleted folder anew, and the tables would list files that are gone."""
        if is_claim_gone(self._job.output_dir):
            self._results.finished.clear()
            raise RelionMcError(f"{self._job.output_dir} was removed while the job ran")

    def _skip(self, failed: Failed) -> None:
        self._results.add_failed(failed)
        self._console.warn(f"skipped {failed.movie}: {failed.cause}")

    def _conclude(self) -> JobSummary:
        job, console, listing = self._job, self._console, self._results.listing
        summary = self._results.summary(self._stopped_by)
        if job.watch and not (listing and listing.entries):
            console.warn(f"no movie came in {' '.join(job.inputs)}; the working folder is {Path.cwd()}")
        if listing is not None:
            console.list_doubts(summary, self._results.odd_frame_counts())
            console.say(f"Written: {summary.table}")
        if summary.stopped_by:
            first = " once that file is removed," if self._abort_file else ""
            console.warn(f"stopped by {summary.stopped_by};{first} --only_do_unfinished continues the job")
        elif listing is not None:
            self._write_logfile(summary)
            if job.declare_outputs:
                write_output_nodes(job, listing)
        wall_s = time.perf_counter() - self._start_s
        if job.timing:
            console.say(
                write_reports([self._timers.export(), *self._dispatcher.timings], job.output_dir, wall_s)
            )
        console.say(f"{'Stopped' if summary.stopped_by else 'Done'} in {wall_s:.1f} s: {count_line(summary)}")
        if summary.failed and not summary.stopped_by and (job.strict or not summary.finished):
            why = (
                f"--strict is set, and {len(summary.failed)} failed"
                if summary.finished
                else "every movie failed"
            )
            raise InputError(f"{why}; {job.output_dir}{naming.FAILED_TABLE} gives the causes")
        return summary

    def _write_logfile(self, summary: JobSummary) -> None:
        try:
            with self._timers.movie("").stage("write report"):
                write_logfile(
                    self._job, self._results.results(), summary, "; ".join(self._descriptions), self._records
                )
        except Exception as error:
            self._console.warn(f"{self._job.output_dir}{naming.PDF_REPORT} could not be drawn: {error!r}")
