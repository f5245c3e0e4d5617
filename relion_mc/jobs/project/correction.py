"""The motion correction of one collection, as a job of the project's pipeline."""

import contextlib
import time
from collections.abc import Callable, Container, Sequence
from pathlib import Path

from relion_mc.jobs.motioncorr.job import MotionCorrection
from relion_mc.jobs.motioncorr.references import FindReferences
from relion_mc.jobs.motioncorr.settings import JobSettings
from relion_mc.jobs.project.joint import JointUpdates
from relion_mc.jobs.project.moved_movies import PixelIdentities
from relion_mc.jobs.project.pipeline_entry import PipelineEntry
from relion_mc.report import events
from relion_mc.runner.control.faults import describe_fault
from relion_mc.runner.control.markers import Status
from relion_mc.runner.job import Announce
from relion_mc.runner.options import JobSummary


class CollectionCorrection(MotionCorrection):
    """Corrects the movies of an import, and keeps the pipeline, the GUIs' logs and the joint tables current.

    Under a watch, `follow` is told which movies are finished, and brings the import up to date.
    `find_references` finds the folder's new gains and defect lists.

    Attributes:
        entry: Its place in the pipeline.
        summary: How it ended; None before that, and after an error.
    """

    def __init__(
        self,
        settings: JobSettings,
        import_warnings: Sequence[str],
        entry: PipelineEntry,
        follow: Callable[[Container[str], Announce], object],
        find_references: FindReferences,
    ) -> None:
        super().__init__(settings, import_warnings, find_references)
        self.entry, self._follow = entry, follow
        self.summary: JobSummary | None = None
        self._pixels, self._joint = PixelIdentities(self.folder), JointUpdates(entry.say)
        self._has_begun, self._finished = False, set[str]()

    def refresh_input(self, announce: Announce) -> bool:
        self._follow(self._finished, announce)
        return True

    def listeners(self) -> list[events.Listener]:
        return [self]

    def notify(self, event: events.Event) -> None:
        if isinstance(event, events.ListChanged):
            self._finished.update(summary.key for summary in event.kept)
        match event:
            case events.ListChanged() if not self._has_begun:  # The settings have passed their check.
                self._has_begun = True
                self._log("run.out", f"\nStarted on {time.asctime()}")
                self.entry.begin()
                if self.options.watch:
                    self._joint.mark_stale()
            case events.ItemFinished(summary, warnings):
                self._finished.add(summary.key)
                self._pixels.add([summary])
                self._log("run.out", summary.key + f"  FLAGGED: {summary.reason}" * summary.flagged)
                self._log("run.err", *(f"WARNING: {summary.key}: {text}" for text in warnings))
                self._joint.mark_stale()
            case events.Tick() if self.options.watch:
                self._joint.update_if_due()
            case events.JobStarted(facts):
                self._log("run.out", *(f"  {name}: {value}" for name, value in facts))
            case events.ItemFailed(key, cause):
                self._log("run.err", f"WARNING: skipped {key}: {cause}")
            case events.JobWarning(text) | events.Note(text, is_warning=True):
                self._log("run.err", f"WARNING: {text}")
            case events.Note(text):
                self._log("run.out", text)

    def end(self, outcome: JobSummary | BaseException) -> None:
        if isinstance(outcome, JobSummary):
            self.summary, status = outcome, Status.ABORTED if outcome.stopped_by else Status.SUCCESS
        else:
            status = Status.FAILURE
            self._log("run.err", f"ERROR: {describe_fault(outcome)}")
        # A job that was refused at its start is still what its last run made it.
        if self._has_begun or status is Status.ABORTED or not self.entry.has_results:
            self.entry.end(status)
        if self._has_begun:
            self._joint.finish()

    def _log(self, name: str, *lines: str) -> None:
        """Add to one of the two files that the GUIs show."""
        if lines:
            with (
                contextlib.suppress(OSError),
                Path(self.folder, name).open("a", errors="backslashreplace") as file,
            ):
                print(*lines, sep="\n", file=file)
