"""What has become of each movie, and the tables that say so."""

import contextlib
import os
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from relion_mc.job.inputs.listing import Listing
from relion_mc.job.outcome import Failed, Finished
from relion_mc.job.outputs.naming import RECORD_SUFFIX, output_root
from relion_mc.job.outputs.resume import file_stamp
from relion_mc.job.outputs.tables import joint_table, write_tables
from relion_mc.job.settings import JobSettings, JobSummary

# Disk space that is set aside for the tables, so that they can be written when the disk is full.
RESERVE_NAME = ".relion_mc.reserve"
RESERVE_BYTES_PER_FILE = 16_384
RESERVE_BYTES_PER_MOVIE = 400
NAMES_PER_MOVIE = 16
# While watching, writing the tables takes no more than this part of the time.
TABLE_DUTY = 0.1
MIN_TABLE_INTERVAL_S = 0.25


class JobResults:
    """Rank 0's account of the job.

    Attributes:
        listing: The input, once it has passed its checks.
        finished: By movie, this run's results and the earlier ones that are kept.
        failed: By movie, the cause.
    """

    def __init__(self, job: JobSettings) -> None:
        self.listing: Listing | None = None
        self.finished: dict[str, Finished] = {}
        self.failed: dict[str, str] = {}
        self._job = job
        self._corrected: set[str] = set()
        self._reserve = Path(job.output_dir, RESERVE_NAME)
        self._is_written = True
        self._next_write_s = 0.0

    def set_listing(self, listing: Listing) -> None:
        if listing is not self.listing:
            self.listing, self._is_written = listing, False
            self._set_space_aside(listing)

    def add_finished(self, finished: Finished, is_new: bool) -> None:
        if is_new:
            finished = finished._replace(settings=sys.intern(finished.settings))
            self._corrected.add(finished.movie)
        self.finished[finished.movie] = finished
        self.failed.pop(finished.movie, None)
        self._is_written = False

    def add_failed(self, failed: Failed) -> None:
        self.failed[failed.movie] = failed.cause
        self.finished.pop(failed.movie, None)
        self._corrected.discard(failed.movie)
        self._is_written = False

    def drop_overwritten(self, movies: list[str]) -> None:
        """Forget the earlier results of these movies where a redo that was broken off has spoilt them."""
        for movie in self.finished.keys() & movies:
            record = output_root(self._job.output_dir, movie) + RECORD_SUFFIX
            if file_stamp(record) != self.finished[movie].record_stamp:
                del self.finished[movie]
                self._is_written = False

    def refresh_tables(self) -> None:
        """Bring the tables up to date, unless that was done a moment ago."""
        if not self._is_written and (start_s := time.monotonic()) >= self._next_write_s:
            self._write()
            self._next_write_s = start_s + max(
                MIN_TABLE_INTERVAL_S, (time.monotonic() - start_s) / TABLE_DUTY
            )

    def settle(self) -> None:
        """Write the tables of a job that is ending, in the space that was set aside."""
        self._reserve.unlink(missing_ok=True)
        if not self._is_written:
            self._write()

    def results(self) -> list[Finished]:
        """The finished movies, in input order."""
        entries = self.listing.entries if self.listing else []
        return [self.finished[entry.movie] for entry in entries if entry.movie in self.finished]

    def odd_frame_counts(self) -> list[tuple[str, str]]:
        """(movie, remark) where the frame count is not the commonest of its optics group or tilt series."""
        groups: defaultdict[int, list[Finished]] = defaultdict(list)
        for entry in self.listing.entries if self.listing else []:
            if entry.movie in self.finished:
                groups[entry.optics_group].append(self.finished[entry.movie])
        odd = []
        for group in groups.values():
            _, usual = max((count, frames) for frames, count in Counter(f.frames for f in group).items())
            odd += [
                (f.movie, f"{f.frames} frame{'s' * (f.frames != 1)}, where most have {usual}")
                for f in group
                if f.frames != usual
            ]
        return odd

    def summary(self, stopped_by: str) -> JobSummary:
        entries, missing = (self.listing.entries, self.listing.missing) if self.listing else ([], [])
        results = self.results()
        failed = [(entry.movie, self.failed[entry.movie]) for entry in entries if entry.movie in self.failed]
        verdicts = [(result.movie, result.verdict) for result in results if result.verdict]
        return JobSummary(
            table=joint_table(self._job, self.listing),
            corrected=len(self._corrected),
            finished=len(results),
            remaining=len(entries) - len(results) - len(failed),
            failed=(*failed, *((name, cause) for name, cause in missing)),
            flagged=tuple((movie, v.reason) for movie, v in verdicts if v.flagged),
            fell_back=tuple((movie, v.reason) for movie, v in verdicts if v.reason and not v.flagged),
            stopped_by=stopped_by,
        )

    def _write(self) -> None:
        if self.listing is not None:
            write_tables(self._job, self.listing, self.finished, self.failed)
        self._is_written = True

    def _set_space_aside(self, listing: Listing) -> None:
        name_bytes = sum(len(self._job.output_dir) + len(entry.movie) for entry in listing.entries)
        size = NAMES_PER_MOVIE * name_bytes + RESERVE_BYTES_PER_MOVIE * len(listing.entries)
        size += RESERVE_BYTES_PER_FILE * (4 + 2 * len(listing.series or ()))
        with contextlib.suppress(OSError), self._reserve.open("ab") as file:
            # Random bytes, as a file system that compresses would store zeros in no space.
            file.write(os.urandom(max(size - file.tell(), 0)))
