"""Rank 0, or the only process: follows the plan, hands out movies, keeps the account and reports."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from relion_mc.device.select import Devices
from relion_mc.errors import InputError, RelionMcError
from relion_mc.formats.record import MotionRecord
from relion_mc.job import naming
from relion_mc.job.calibration import Calibration
from relion_mc.job.console import Console, count_line
from relion_mc.job.crew import Crew, News
from relion_mc.job.ledger import Ledger
from relion_mc.job.lock import is_claim_gone
from relion_mc.job.logfile import write_logfile
from relion_mc.job.markers import Status, write_early_marker
from relion_mc.job.messages import Ready, Signalled, Start
from relion_mc.job.movie_work import MovieWork
from relion_mc.job.mpi import Team
from relion_mc.job.optics import ASSUMED_OPTICS
from relion_mc.job.outcome import Corrected, Failed, Finished
from relion_mc.job.plan import Planner, Remark, Step, Update
from relion_mc.job.resume import Index
from relion_mc.job.settings import JobSettings, JobSummary
from relion_mc.job.stop import StopRequests
from relion_mc.job.tables import write_output_nodes
from relion_mc.job.worker import Worker, open_devices
from relion_mc.report import pdf
from relion_mc.report.timers import Timers
from relion_mc.report.timing_report import write_reports
from relion_mc.version import __version__

# How long a job that is cut short waits for a silent rank.
STOPPING_TIMEOUT_S = 10.0
# Open MPI's mpirun follows its SIGTERM with SIGKILL a second later.
ROLL_CALL_S = 0.4


class Leader:
    def __init__(self, job: JobSettings, team: Team, stop: StopRequests) -> None:
        self._job, self._team, self._stop = job, team, stop
        self._start_s = time.perf_counter()
        self._timers, self._console = Timers(job.timing), Console()
        self._index, self._ledger, self._crew = Index(job), Ledger(job), Crew(team, job.at_most)
        self._descriptions: list[str] = []
        self._records: dict[Finished, MotionRecord] = {}
        self._fault: BaseException | None = None
        self._signal_name = self._abort_file = ""

    def run(self) -> JobSummary:
        planner = Planner(self._job, self._index, self._timers)
        self._guard(lambda: self._correct_movies(planner))
        if self._is_cut_short:
            self._team.timeout_s = min(self._team.timeout_s, STOPPING_TIMEOUT_S)
            with contextlib.suppress(OSError):  # At once, since a scheduler's kill may be close behind.
                self._ledger.refresh_tables()
        for step in (self._call_off, self._dismiss_crew, planner.halt, self._ledger.settle):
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
        crew = self._crew
        devices = open_devices(self._job, self._team)
        self._announce(devices)
        while True:
            interval_s = self._team.poll_interval_s
            for step in planner.steps(0 if crew.is_working else interval_s):
                self._follow(step, devices)
            self._signal_name = self._signal_name or self._stop.signal_name
            self._abort_file = self._stop.abort_file()
            if self._is_cut_short or (planner.has_ended and not crew.outstanding):
                return
            if self._job.watch:
                if crew.is_spent:
                    return
                self._ledger.refresh_tables()
            crew.hand_out()
            for news in crew.collect(interval_s if crew.is_working else 0):
                self._take(news)

    def _take_all(self, all_news: Iterable[News]) -> None:
        for news in all_news:
            self._guard(functools.partial(self._take, news))

    def _call_off(self) -> None:
        """Several ranks that are cut short leave a marker now, as their launcher may not let them end.

        A launcher that has lost a rank signals the others, so only its silence tells that from an abort.
        """
        is_urgent = self._is_cut_short and self._team.size > 1
        self._take_all(self._crew.call_off(ROLL_CALL_S if is_urgent else 0))
        if not is_urgent:
            return
        if silent := self._crew.silent_ranks:
            self._console.warn(
                f"no answer from rank {', '.join(map(str, silent))}, which may have been killed"
            )
        stopped = Status.ABORTED if self._stopped_by else Status.SUCCESS
        write_early_marker(self._job.pipeline_control, Status.FAILURE if silent or self._fault else stopped)

    def _dismiss_crew(self) -> None:
        self._take_all(self._crew.dismiss())
        self._ledger.drop_overwritten(self._crew.movies_in_work)

    def _announce(self, devices: Devices) -> None:
        ranks = f" (rank 0 of {self._team.size})" if self._team.size > 1 else ""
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
                self._crew.start(Start(step.orientation), Worker(self._job, devices, self._timers, work))
                pdf.preload()
            case Remark(text, is_warning):
                (self._console.warn if is_warning else self._console.say)(text)

    def _update(self, update: Update) -> None:
        is_first = self._ledger.listing is None
        self._ledger.set_listing(update.listing)
        for finished in update.finished:
            self._ledger.add_finished(finished, is_new=False)
        self._crew.add(update.pending)
        self._console.count(0, self._crew.outstanding)
        if is_first and self._job.watch:
            self._console.say(f"Watching {' '.join(self._job.inputs)}; results go to {self._job.output_dir}")
        elif is_first:
            counts = f"{self._crew.outstanding} of {len(update.listing.entries)}"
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
                self._ledger.add_finished(finished, is_new=True)
                self._index.append(finished)
                for warning in warnings:
                    console.warn(warning if finished.movie in warning else f"{finished.movie}: {warning}")
                for topic, text in cautions:
                    console.warn_once(topic, text)
                console.count(1, self._crew.outstanding)
            case Failed():
                self._skip(news)
                console.count(1, self._crew.outstanding)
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
            self._ledger.finished.clear()
            raise RelionMcError(f"{self._job.output_dir} was removed while the job ran")

    def _skip(self, failed: Failed) -> None:
        self._ledger.add_failed(failed)
        self._console.warn(f"skipped {failed.movie}: {failed.cause}")

    def _conclude(self) -> JobSummary:
        job, console, listing = self._job, self._console, self._ledger.listing
        summary = self._ledger.summary(self._stopped_by)
        if job.watch and not (listing and listing.entries):
            console.warn(f"no movie came in {' '.join(job.inputs)}; the working folder is {Path.cwd()}")
        if listing is not None:
            console.list_doubts(summary, self._ledger.odd_frame_counts())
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
            console.say(write_reports([self._timers.export(), *self._crew.timings], job.output_dir, wall_s))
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
                    self._job, self._ledger.results(), summary, "; ".join(self._descriptions), self._records
                )
        except Exception as error:
            self._console.warn(f"{self._job.output_dir}{naming.PDF_REPORT} could not be drawn: {error!r}")
