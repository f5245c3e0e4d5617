"""Sorts the movies of the input into those that are finished, those to do, and those that cannot be done."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from relion_mc.errors import InputError
from relion_mc.formats.summary import MovieSummary
from relion_mc.formats.wildcards import expand_wildcards
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.inputs.movie_list import is_table
from relion_mc.job.outcome import Entry, Failed
from relion_mc.job.outputs.identity import input_stamp
from relion_mc.job.outputs.index import Index, clear_temporary_files
from relion_mc.job.outputs.naming import NameCheck
from relion_mc.job.work import Obstacle, Work

# By attribute of an entry, what the tables state of it. The last two are NaN in a job that fits no CTF.
OPTICS = {
    "pixel_size_angstrom": "pixel size",
    "voltage_kv": "voltage",
    "cs_mm": "Cs",
    "amplitude_contrast": "amplitude contrast",
}
OPTICS_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Update:
    """The input as it now stands, and what is known of the movies that are new or newly written.

    Attributes:
        listing: The input.
        pending: The movies to do. Any results that they have are withdrawn from the tables.
        finished: Earlier results that are true of their movies, those of pending ones included.
        failed: Movies whose files would collide with others.
        unchanged: The finished movies that are not pending.
        notes: Why finished movies are redone.
        warnings: Of movies that are kept although the settings differ.
    """

    listing: Listing
    pending: list[Entry] = field(default_factory=list)
    finished: list[MovieSummary] = field(default_factory=list)
    failed: list[Failed] = field(default_factory=list)
    unchanged: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Intake:
    """Looks at each movie once, however often the input is read."""

    def __init__(self, work: Work, index: Index) -> None:
        self._work, self._job, self._index = work, work.job, index
        self._names = NameCheck()
        self._seen: dict[str, Entry] = {}
        self._is_first = True

    def list_wildcards(self) -> Listing:
        """The files that the input matches, and the finished ones that it matched before they were moved."""
        inputs, archived = self._job.inputs, self.archived_movies()
        files = sorted({*self._work.matching_files(), *archived})
        if not files:
            raise InputError(f"no file matches {' '.join(inputs)} in {Path.cwd()}")
        listed = set(files)
        unmatched = [word for word in inputs if word not in listed and not expand_wildcards([word])]
        missing = [
            Failed(word, f"no file matches it in {Path.cwd()}")
            for word in unmatched
            if not any(Path(movie).match(word) for movie in archived)
        ]
        return replace(self._work.list_files(files), missing=missing)

    def archived_movies(self) -> list[str]:
        """A continued job or a watch keeps their rows. A STAR file lists its movies wherever they are."""
        if is_table(self._job.inputs) or not (self._job.only_unfinished or self._job.watch):
            return []
        return self._index.archived(self._work.matching_files(), self._work.root)

    def forget(self, movies: Iterable[str]) -> None:
        for movie in movies:
            self._seen.pop(movie, None)

    def take_in(self, listing: Listing) -> Update:
        """Sort the movies that are new in the listing. Later on, a bad name fails only its movie."""
        entries = []
        for entry in listing.entries:
            if (earlier := self._seen.get(entry.movie)) is None:
                entries.append(entry)
            elif earlier is not entry:
                self._check_same_optics(earlier, entry)
        self._seen.update((entry.movie, entry) for entry in entries)
        update = Update(listing)
        entries = self._claim_names(listing, entries, update.failed)
        kept: list[tuple[Entry, MovieSummary]] = []
        redone: Counter[str] = Counter()
        lost: list[tuple[str, Obstacle]] = []
        for entry in entries:
            summary = self._index.look_up(entry.movie, self._work.root(entry.movie))
            if summary is None:
                update.pending.append(entry)
                continue
            obstacle = self._work.obstacle(entry, summary)
            is_wanted = obstacle is not None or not self._job.only_unfinished
            is_redone = is_wanted and bool(input_stamp(entry.movie))
            if obstacle and is_redone:
                redone[obstacle.reason] += 1
            elif obstacle:
                lost.append((entry.movie, obstacle))
            if not (obstacle and is_redone):
                update.finished.append(self._work.keep(entry, summary, listing))
                if not is_redone or self._job.at_most is not None:
                    kept.append((entry, summary))
            (update.pending if is_redone else update.unchanged).append(entry)
        update.warnings.extend(self._warn_of_kept(kept, lost))
        if self._job.only_unfinished:
            update.notes.extend(
                f"Redoing {count} that had been finished: {why}" for why, count in redone.items()
            )
        if self._is_first:  # In a watch only at first: later, temporary files may be this job's own.
            paths = [self._work.root(entry.movie) for entry in entries]
            paths += [path for path, _ in self._work.job_files(listing)]
            clear_temporary_files({path.rpartition("/")[0] or "/" for path in paths})
        self._is_first = False
        return update

    def _check_same_optics(self, earlier: Entry, entry: Entry) -> None:
        """A watched list may grow, but the tables would be untrue of results made under other optics."""
        for name, words in OPTICS.items():
            then, now = getattr(earlier, name), getattr(entry, name)
            if abs(then - now) > OPTICS_TOLERANCE:
                raise InputError(
                    f"{self._job.inputs[0]}: the {words} of {entry.movie} changed from {then:g} to {now:g} "
                    "during the watch. Start it again with --only_do_unfinished, which redoes what it must"
                )

    def _claim_names(self, listing: Listing, entries: list[Entry], failed: list[Failed]) -> list[Entry]:
        """The entries whose files overwrite no input and no other output."""
        self._names.protect((*self._work.other_inputs(), *listing.tables))
        self._names.protect(entry.movie for entry in entries)
        for path, owner in self._work.job_files(listing):
            self._names.claim(path, owner)
        accepted, suffixes = [], self._work.suffixes()
        for entry in entries:
            root = self._work.root(entry.movie)
            try:
                for suffix in suffixes:
                    self._names.claim(root + suffix, entry.movie)
                accepted.append(entry)
            except InputError as error:
                if self._is_first:
                    raise
                failed.append(Failed(entry.movie, str(error)))
        return accepted

    def _warn_of_kept(
        self, kept: list[tuple[Entry, MovieSummary]], lost: list[tuple[str, Obstacle]]
    ) -> Iterable[str]:
        """Raises InputError if results can be neither kept nor made again."""
        nouns = f"{self._work.noun}s"
        if untrue := [(movie, obstacle) for movie, obstacle in lost if obstacle.falsifies_table]:
            movie, obstacle = untrue[0]
            raise InputError(
                f"{len(untrue)} finished {nouns} in {self._job.output_dir} would have to be redone "
                f"({obstacle.reason}), but their files are gone, such as {movie}. Restore them, continue "
                "with the earlier settings, or choose another --o"
            )
        if lost:
            yield f"{len(lost)} finished {nouns} are kept although {lost[0][1].reason}: their files are gone"
        if warning := self._work.compare_settings(kept):
            yield warning
