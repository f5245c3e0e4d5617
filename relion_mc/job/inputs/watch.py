"""Follows a running collection: which movies are listed, and which of them are completely written.

Only changes of size and time stamp count, on this host's clock, since a file server's may differ.
"""

import bisect
import os
import time
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from operator import attrgetter

from relion_mc.errors import InputError
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.inputs.movie_list import is_table
from relion_mc.job.outcome import Entry
from relion_mc.job.outputs.identity import file_stamp
from relion_mc.job.work import Work

POLLS_PER_SETTLE = 4
LONGEST_POLL_S = 5.0
# A movie that does not open, or is shorter than the others, waits this many times longer.
DOUBT_FACTOR = 12
RELEASES_PER_POLL = 200
RECHECKS_PER_POLL = 500

Stamp = tuple[int, int] | None


def current_stamp(path: str) -> Stamp:
    """Size and modification time. The file is opened, as only that makes NFS ask the server."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        status = os.fstat(descriptor)
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return status.st_size, status.st_mtime_ns


@dataclass(slots=True)
class _Watched:
    entry: Entry
    stamp: Stamp
    since_s: float
    is_doubtful: bool = False


class Watcher:
    """Polled by the planning thread.

    Attributes:
        problem: Why the input cannot be read at present; else empty.
    """

    def __init__(self, work: Work, archived: Iterable[str] = ()) -> None:
        self.problem = ""
        self._work, self._job = work, work.job
        self._listing: Listing | None = None
        self._files: set[str] = set(archived)
        self._read_stamps: list[Stamp] = []
        self._seen_stamps: list[Stamp] = []
        self._waiting: dict[str, _Watched] = {}
        self._taken: deque[_Watched] = deque()
        self._frame_counts: Counter[tuple[int, int]] = Counter()
        self._last_change_s = self._last_look_s = time.monotonic()

    @property
    def poll_interval_s(self) -> float:
        return min(self._job.watch_settle_s / POLLS_PER_SETTLE, LONGEST_POLL_S)

    @property
    def has_timed_out(self) -> bool:
        """As of the last look at the input, since files may have come while the job was suspended."""
        if self._seen_stamps != self._read_stamps:  # The list has changed, and is yet to be read.
            return False
        timeout_s, quiet_s = self._job.watch_timeout_s, self._last_look_s - self._last_change_s
        return timeout_s is not None and quiet_s > max(timeout_s, self._job.watch_settle_s)

    def is_waiting(self, movie: str) -> bool:
        return movie in self._waiting

    def changed_listing(self) -> Listing | None:
        """The input, if it has changed since the last call."""
        self._last_look_s = time.monotonic()
        listing = self._reread_table() if is_table(self._job.inputs) else self._rematch_files()
        if listing is not None:
            self._listing = listing
        return listing

    def drop_unlisted(self, listing: Listing) -> set[str]:
        """Stop waiting for the movies that have left the input, and name them."""
        gone = self._waiting.keys() - map(attrgetter("movie"), listing.entries)
        for movie in gone:
            del self._waiting[movie]
        return gone

    def expect(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._wait_for(entry, current_stamp(entry.movie))

    def recheck(self, entries: Iterable[Entry]) -> None:
        """These movies were finished earlier. Like those taken now, they come again if they change."""
        self._taken.extend(_Watched(entry, file_stamp(entry.movie), 0.0) for entry in entries)

    def written(self) -> list[Entry]:
        """The movies that have settled. One that changes after it was taken comes again."""
        for _ in range(min(len(self._taken), RECHECKS_PER_POLL)):
            file = self._taken.popleft()
            if (stamp := current_stamp(file.entry.movie)) in (file.stamp, None):
                self._taken.append(file)
            else:
                self._wait_for(file.entry, stamp)
        settled: list[Entry] = []
        for file in list(self._waiting.values()):
            if len(settled) < RELEASES_PER_POLL and self._has_settled(file):
                self._taken.append(self._waiting.pop(file.entry.movie))
                settled.append(file.entry)
        return settled

    def give_up(self) -> list[Entry]:
        """The movies still waited for, to be tried as they are."""
        waiting, self._waiting = self._waiting, {}
        return [file.entry for file in waiting.values()]

    def _wait_for(self, entry: Entry, stamp: Stamp) -> None:
        self._last_change_s = time.monotonic()
        self._waiting[entry.movie] = _Watched(entry, stamp, self._last_change_s)

    def _has_settled(self, file: _Watched) -> bool:
        if (stamp := current_stamp(file.entry.movie)) != file.stamp:
            self._wait_for(file.entry, stamp)
            return False
        settles = (time.monotonic() - file.since_s) / self._job.watch_settle_s
        if stamp is None or settles < 1:
            return False
        file.is_doubtful = file.is_doubtful or not self._looks_whole(file.entry)
        return not file.is_doubtful or settles >= DOUBT_FACTOR

    def _looks_whole(self, entry: Entry) -> bool:
        """A TIFF whose writer has paused between two frames is a valid, shorter movie."""
        try:
            frames = self._work.frame_count(entry)
        except InputError:
            return False
        counts, group = self._frame_counts, entry.optics_group
        counts[group, frames] += 1
        return all(n <= frames or counts[g, n] < counts[group, frames] for g, n in counts if g == group)

    def _rematch_files(self) -> Listing | None:
        """Movies that were taken stay listed, even if they have since been moved away."""
        matched = set(self._work.matching_files(self._files))
        new, vanished = matched - self._files, self._waiting.keys() - matched
        if not new and not vanished and self._listing is not None:
            return None
        self._files |= new
        self._files -= vanished
        if vanished or self._listing is None:
            return self._work.list_files(sorted(self._files))
        entries = self._listing.entries.copy()
        for entry in self._work.list_files(sorted(new)).entries:
            bisect.insort(entries, entry, key=attrgetter("movie"))
        return replace(self._listing, entries=entries)

    def _reread_table(self) -> Listing | None:
        """A table is read once it is the same in two polls, so that a half-written row is not taken."""
        paths = self._listing.tables if self._listing else self._job.inputs
        stamps, previous = [current_stamp(path) for path in paths], self._seen_stamps
        self._seen_stamps = stamps
        if stamps != previous or stamps == self._read_stamps:
            return None
        self._read_stamps = stamps
        try:
            listing, self.problem = self._work.read_table(), ""
        except InputError as error:
            self.problem = str(error)
            return None
        return listing if listing.series else replace(listing, entries=_unique(listing.entries))


def _unique(entries: list[Entry]) -> list[Entry]:
    return list({entry.movie: entry for entry in entries}.values())
