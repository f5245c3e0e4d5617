"""Follows a growing input: which items are listed, and which of them are completely written.

Only changes of size and time stamp count, on this host's clock, since a file server's may differ.
"""

import bisect
import math
import time
from collections import Counter, deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

from relion_mc.errors import InputError
from relion_mc.formats.identity import file_stamp, fresh_stamp
from relion_mc.runner.items import Item, ItemList
from relion_mc.runner.options import RunOptions
from relion_mc.runner.source import Source

POLLS_PER_SETTLE = 4
LONGEST_POLL_S = 5.0
# A file that does not open, or is shorter than the others, waits this many times longer.
DOUBT_FACTOR = 12
RELEASES_PER_POLL = 200
RECHECKS_PER_POLL = 500

Stamp = tuple[int, int] | None


def poll_interval_s(options: RunOptions) -> float:
    """The shortest time between two looks at a watched input."""
    return min(options.watch_settle_s / POLLS_PER_SETTLE, LONGEST_POLL_S)


@dataclass(slots=True)
class _Watched:
    item: Item
    stamp: Stamp
    since_s: float
    is_doubtful: bool = False


class Watcher:
    """Follows a growing input for --watch: tells when its list has changed, and which files are written.

    `Context.batches` polls it. A file counts as written, or settled, once its size and time stamp have stayed
    the same for --watch_settle seconds. `archived` are finished files that were taken away, and stay listed.

    Attributes:
        problem: Why the input cannot be read at present; else empty.
    """

    def __init__(self, source: Source, options: RunOptions, archived: Iterable[str] = ()) -> None:
        self.problem = ""
        self._source, self._options = source, options
        self._listing: ItemList[Any] | None = None
        self._files: set[str] = set(archived)
        self._read_stamps: list[Stamp] = []
        self._seen_stamps: list[Stamp] = []
        self._waiting: dict[str, _Watched] = {}
        self._announced: dict[str, tuple[Stamp, float]] = {}
        self._taken: deque[_Watched] = deque()
        self._lengths: Counter[tuple[Hashable, int]] = Counter()
        self._last_change_s = self._last_look_s = time.monotonic()

    @property
    def has_timed_out(self) -> bool:
        """Whether nothing had changed for --watch_timeout when the input was last looked at.

        Time since that look does not count, since files may have come while the job was suspended.
        """
        if self._seen_stamps != self._read_stamps:  # The list has changed, and is yet to be read.
            return False
        timeout_s, quiet_s = self._options.watch_timeout_s, self._last_look_s - self._last_change_s
        return timeout_s is not None and quiet_s > max(timeout_s, self._options.watch_settle_s)

    def time_to_settling_s(self) -> float:
        """How long it is until the next file settles, if it stays as it is; infinite if none is about to."""
        begun_s = time.monotonic() - self._options.watch_settle_s
        left_s = (file.since_s - begun_s for file in self._waiting.values() if file.since_s > begun_s)
        return min(left_s, default=math.inf)

    def unwritten(self) -> frozenset[str]:
        """The names of the input files that may still be being written."""
        return frozenset(self._waiting)

    def changed_listing(self, is_whole: bool = False) -> ItemList[Any] | None:
        """Match the wildcards or read the STAR file again, and return the whole list of input files.

        Returns None if that list is the same as at the last call. A STAR file that `is_whole`, since the job
        itself writes it, is read as soon as it has changed.
        """
        self._last_look_s = time.monotonic()
        listing = self._reread_table(is_whole) if self._source.is_table else self._rematch_files()
        if listing is not None:
            self._listing = listing
        return listing

    def drop_unlisted(self, listing: ItemList[Any]) -> set[str]:
        """Stop waiting for the files that have left the input list, and return their names."""
        gone = self._waiting.keys() - map(attrgetter("key"), listing.entries)
        for key in gone:
            del self._waiting[key]
        return gone

    def announce(self, paths: Iterable[str]) -> None:
        """Start the settling time of files that are about to be listed. Each call replaces the last."""
        self._announced = {path: (fresh_stamp(path), time.monotonic()) for path in paths}

    def expect(self, entries: Iterable[Item]) -> None:
        """Begin to wait for these input files. `written` returns each once it has stopped changing."""
        for item in entries:
            self._wait_for(item, stamp := fresh_stamp(item.key))
            announced_stamp, since_s = self._announced.pop(item.key, (None, 0.0))
            if stamp and stamp == announced_stamp:
                self._waiting[item.key].since_s = since_s

    def recheck(self, entries: Iterable[Item]) -> None:
        """Keep an eye on input files that an earlier run finished. `written` returns any that changes."""
        self._taken.extend(_Watched(item, file_stamp(item.key), 0.0) for item in entries)

    def written(self) -> list[Item]:
        """Return the input files that have newly stopped changing. One that changes later comes again."""
        for _ in range(min(len(self._taken), RECHECKS_PER_POLL)):
            file = self._taken.popleft()
            if (stamp := fresh_stamp(file.item.key)) in (file.stamp, None):
                self._taken.append(file)
            else:
                self._wait_for(file.item, stamp)
        settled: list[Item] = []
        for file in list(self._waiting.values()):
            if len(settled) < RELEASES_PER_POLL and self._has_settled(file):
                self._taken.append(self._waiting.pop(file.item.key))
                settled.append(file.item)
        return settled

    def give_up(self) -> list[Item]:
        """Return the files that are still awaited, so that a watch that is ending tries them as they are."""
        waiting, self._waiting = self._waiting, {}
        return [file.item for file in waiting.values()]

    def _wait_for(self, item: Item, stamp: Stamp) -> None:
        self._last_change_s = time.monotonic()
        self._waiting[item.key] = _Watched(item, stamp, self._last_change_s)

    def _has_settled(self, file: _Watched) -> bool:
        if (stamp := fresh_stamp(file.item.key)) != file.stamp:
            self._wait_for(file.item, stamp)
            return False
        settles = (time.monotonic() - file.since_s) / self._options.watch_settle_s
        if stamp is None or settles < 1:
            return False
        file.is_doubtful = file.is_doubtful or not self._looks_whole(file.item)
        return not file.is_doubtful or settles >= DOUBT_FACTOR

    def _looks_whole(self, item: Item) -> bool:
        """Whether a file opens and is as long as usual. One whose writer paused may be valid but short."""
        try:
            group, length = self._source.length(item)
        except InputError:
            return False
        counts = self._lengths
        counts[group, length] += 1
        return all(n <= length or counts[g, n] < counts[group, length] for g, n in counts if g == group)

    def _rematch_files(self) -> ItemList[Any] | None:
        """Match the wildcards again, and return the new list; None if nothing has changed.

        A file that was handed out for work stays listed, even if it has since been taken away.
        """
        matched = set(self._source.matching_files(self._files))
        new, vanished = matched - self._files, self._waiting.keys() - matched
        if not new and not vanished and self._listing is not None:
            return None
        self._files |= new
        self._files -= vanished
        if vanished or self._listing is None:
            return self._source.list_files(sorted(self._files))
        entries = self._listing.entries.copy()
        for item in self._source.list_files(sorted(new)).entries:
            bisect.insort(entries, item, key=attrgetter("key"))
        return replace(self._listing, entries=entries)

    def _reread_table(self, is_whole: bool) -> ItemList[Any] | None:
        """Read a changed table once two polls find it the same, so that no half-written row is taken."""
        paths = self._listing.tables if self._listing else self._source.inputs
        stamps, previous = [fresh_stamp(path) for path in paths], self._seen_stamps
        self._seen_stamps = stamps
        if (stamps != previous and not is_whole) or stamps == self._read_stamps:
            return None
        self._read_stamps = stamps
        try:
            listing, self.problem = self._source.read_table(), ""
        except InputError as error:
            self.problem = str(error)
            return None
        if len(listing.tables) > 1:  # The items stand in the order of the rows of several tables.
            return listing
        return replace(listing, entries=list({item.key: item for item in listing.entries}.values()))
