"""What has become of each movie of a job."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from relion_mc.formats.summary import MovieSummary
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.outputs.identity import input_stamp
from relion_mc.job.outputs.index import is_untouched
from relion_mc.job.settings import JobSummary
from relion_mc.report.events import Event, JobStarted, JobWarning, ListChanged, MovieFailed, MovieFinished


class JobResults:
    """The state that a job's events add up to.

    Attributes:
        listing: The input, once it has passed its checks.
        finished: By movie, this run's results and the earlier ones that are kept.
        failed: By movie, the cause.
        facts: What the job understood of its input.
        warnings: Those about the whole job.
    """

    def __init__(self) -> None:
        self.listing: Listing | None = None
        self.finished: dict[str, MovieSummary] = {}
        self.failed: dict[str, str] = {}
        self.facts: tuple[tuple[str, str], ...] = ()
        self.warnings: list[JobWarning] = []
        self._done_now: set[str] = set()
        self._withdrawn: dict[str, MovieSummary] = {}

    def notify(self, event: Event) -> None:
        match event:
            case JobStarted(facts):
                self.facts = facts
            case JobWarning():
                self.warnings.append(event)
            case ListChanged():
                self.finished.update((summary.movie, summary) for summary in event.kept)
                for movie in event.dropped:
                    if summary := self._forget(movie):
                        self._withdrawn[movie] = summary
            case MovieFinished(summary):
                self._forget(summary.movie)
                self.finished[summary.movie] = _sharing_flags(summary)
                self._done_now.add(summary.movie)
            case MovieFailed(movie, cause):
                self._forget(movie)
                self.failed[movie] = cause

    def untouched(self, record_suffix: str) -> list[MovieSummary]:
        """The earlier results that were withdrawn for a redo which never began."""
        listed = {entry.movie for entry in self.listing.entries} if self.listing else set()
        return [
            summary
            for movie, summary in self._withdrawn.items()
            if movie in listed
            and is_untouched(summary, record_suffix)
            and input_stamp(movie) in ((), summary.provenance.movie_stamp)
        ]

    def in_order(self) -> list[MovieSummary]:
        """The finished movies, in input order."""
        entries = self.listing.entries if self.listing else []
        return [self.finished[entry.movie] for entry in entries if entry.movie in self.finished]

    def failures(self) -> list[tuple[str, str]]:
        """(name, cause) of the movies that failed, in input order, and of the inputs that are missing."""
        entries, missing = (self.listing.entries, self.listing.missing) if self.listing else ([], [])
        failed = [(entry.movie, self.failed[entry.movie]) for entry in entries if entry.movie in self.failed]
        return [*failed, *((name, cause) for name, cause in missing)]

    def odd_frame_counts(self) -> list[tuple[str, str]]:
        """(movie, remark) where the frame count is not the commonest of its optics group or tilt series."""
        groups: defaultdict[int, list[MovieSummary]] = defaultdict(list)
        for entry in self.listing.entries if self.listing else []:
            if entry.movie in self.finished:
                groups[entry.optics_group].append(self.finished[entry.movie])
        return [remark for group in groups.values() for remark in _odd_frame_counts(group)]

    def copies(self) -> list[tuple[str, str]]:
        """(movie, remark) where an earlier row was made from the same content."""
        first: dict[str, str] = {}
        return [
            (one.movie, f"the same as {original}")
            for one in self.in_order()
            if (identity := one.provenance.movie_identity)
            and (original := first.setdefault(identity, one.movie)) != one.movie
        ]

    def summary(self, table: str, stopped_by: str) -> JobSummary:
        entries, results = self.listing.entries if self.listing else [], self.in_order()
        failed = sum(entry.movie in self.failed for entry in entries)
        return JobSummary(
            table=table,
            corrected=len(self._done_now),
            finished=len(results),
            remaining=len(entries) - len(results) - failed,
            failed=tuple(self.failures()),
            flagged=tuple((one.movie, one.reason) for one in results if one.flagged),
            fell_back=tuple((one.movie, one.reason) for one in results if one.reason and not one.flagged),
            stopped_by=stopped_by,
        )

    def _forget(self, movie: str) -> MovieSummary | None:
        self.failed.pop(movie, None)
        self._withdrawn.pop(movie, None)
        self._done_now.discard(movie)
        return self.finished.pop(movie, None)


def _sharing_flags(summary: MovieSummary) -> MovieSummary:
    """A summary from another process brings its own copy of the flags, which is half of its size."""
    return replace(
        summary, provenance=replace(summary.provenance, flags=sys.intern(summary.provenance.flags))
    )


def _odd_frame_counts(group: list[MovieSummary]) -> Iterable[tuple[str, str]]:
    counts = Counter(summary.frames for summary in group)
    usual = max(counts, key=lambda frames: (counts[frames], frames))
    for summary in group:
        if summary.frames != usual:
            yield (
                summary.movie,
                f"{summary.frames} frame{'s' * (summary.frames != 1)}, where most have {usual}",
            )
