"""Takes one folder into the project: its link, its flags, its import, and the settings of its correction."""

import contextlib
import math
import time
from collections.abc import Callable, Container, Mapping
from functools import partial
from pathlib import Path

from relion_mc.acquisition.collection import Collection
from relion_mc.acquisition.findings import Findings
from relion_mc.acquisition.folder_import import FolderImport, shows_its_kind, tilt_series_in
from relion_mc.errors import InputError
from relion_mc.formats.atomic import clear_temporary_files
from relion_mc.formats.identity import fresh_stamp
from relion_mc.formats.relion.pipeline import Form
from relion_mc.jobs.motioncorr.source import reference_files
from relion_mc.jobs.project import changed_flags, choices, records
from relion_mc.jobs.project.collection_flags import CollectionFlags
from relion_mc.jobs.project.correction import CollectionCorrection
from relion_mc.jobs.project.earlier_dose import check_remembered_dose, offer_earlier_dose
from relion_mc.jobs.project.folder_references import FolderReferences
from relion_mc.jobs.project.growing_tables import GrowingTables
from relion_mc.jobs.project.links import from_project, link_collection
from relion_mc.jobs.project.moved_movies import CorrectedMovies, has_results, known_frames, listed_movies
from relion_mc.jobs.project.pipeline_entry import PipelineEntry
from relion_mc.jobs.project.settings import ProjectSettings
from relion_mc.jobs.steps.project_record import CollectionRecord
from relion_mc.runner.context import Context
from relion_mc.runner.control.lock import claim_folder
from relion_mc.runner.job import Announce

# In a watch, a movie waits this many times --watch_settle for its sidecar.
SIDECAR_PATIENCE = 12


class Intake:
    """One folder's way into the project in the working folder. `held` closes its tables and frees its import.

    Creating it links the folder, settles its flags, and finds its movies, for which a watch waits.
    """

    def __init__(
        self,
        raw: Path,
        settings: ProjectSettings,
        context: Context,
        held: contextlib.ExitStack,
        say: Callable[..., None],
    ) -> None:
        self._raw, self._settings, self._context, self._held, self._say = raw, settings, context, held, say
        self._if_changed = settings.if_changed if settings.only_unfinished else "redo"
        self._findings = Findings(lambda text: say(text, is_warning=True))
        self._movies = link_collection(raw, settings.project, self._if_changed == "redo", say)
        earlier = records.find_record(self._movies)
        self._is_begun = earlier is not None and has_results(earlier)
        flags = self._flags = self._gather_flags(earlier)
        others = [*flags["metadata_dir"], *flags["gain_dir"]]
        self._collection = Collection([self._movies], self._findings.warn, others)
        if earlier and self._is_begun:
            self._collection.trust(known_frames(earlier))
        self._find_movies()
        self._is_tomography = bool(tilt_series_in(self._collection))
        choices.check_kind(flags, self._is_tomography, raw)
        self._record = earlier or records.new_record(self._movies, raw, settings.dry_run, say)

    def prepare(self) -> CollectionCorrection:
        """Import the folder, print what was found, and return the job that is to correct it."""
        settings, flags, record = self._settings, self._flags, self._record
        Path(record.import_dir).mkdir(parents=True, exist_ok=True)
        self._held.enter_context(claim_folder(record.import_dir))
        clear_temporary_files([record.import_dir])
        has_job = self._is_begun and not settings.dry_run
        with claim_folder(record.correction_dir) if has_job else contextlib.nullcontext():
            corrected = CorrectedMovies(record)
            moves = corrected.moves(self._collection.movies)
            imported = self._import(moves, corrected.summaries.keys() - moves)
            if self._if_changed == "redo":
                flags.withdraw({"grouping_for_ps"})  # It follows from the dose.
            chosen = choices.CorrectionChoices(flags, settings.running, imported, record.correction_dir)
            chosen.choose_sums(
                self._is_begun, records.pipeline_form(settings.dry_run, self._say) is not Form.RELION_3
            )
            references = FolderReferences(self._collection, imported, flags, corrected.gains())
            chosen.find_in(self._collection, references, self._findings)
            job = chosen.settings()
            if has_job:
                corrected.follow(moves, reference_files(job))
        found = "\n".join([self._findings.format(), "with the flags", flags.format()])
        self._say(f"{self._raw} is {self._movies} in the RELION project {settings.project}\n{found}\n")
        entry = PipelineEntry(flags.stored_in(record), self._raw, imported, chosen, self._say)
        if not settings.dry_run:
            entry.enter_import(found, self._findings.warnings)
        return CollectionCorrection(
            job, self._findings.warnings, entry, partial(self._follow, imported), references.find
        )

    def _gather_flags(self, earlier: CollectionRecord | None) -> CollectionFlags:
        """Today's flags, the remembered ones, and for a collection that has not begun the facility's."""
        settings, raw = self._settings, self._raw
        flags = CollectionFlags(
            earlier, self._is_begun, from_project(settings.given, settings, raw, self._movies)
        )
        if not self._is_begun:
            values, origin = settings.facility.values_for(raw, flags["microscope"])
            flags.offer(from_project(values, settings, raw, self._movies), origin)
        if missing := [folder for folder in flags["gain_dir"] if not Path(folder).is_dir()]:
            origin = flags.origin("gain_dir")
            raise InputError(
                f"--gain_dir, {origin}: expected a folder, found none named {missing[0]}; give the one that "
                "holds the gains now"
            )
        mtf = flags["optics_group_mtf"]
        if mtf and not Path(mtf).is_file():
            self._findings.warn(f"the MTF file {mtf} is missing; RELION's post-processing will need it")
        return flags

    def _find_movies(self) -> None:
        """A watch waits until it can tell a tilt series from other exposures."""
        collection, first_seen_s = self._collection, dict[object, float]()

        def is_ready() -> bool:
            collection.scan()
            if shows_its_kind(collection) or (self._is_begun and collection.movies):
                return True
            if not collection.movies or collection.mdocs or collection.faults:
                return False
            # A lone movie that gets no mdoc for this long is not the first tilt of a series.
            since_s = first_seen_s.setdefault(fresh_stamp(collection.movies[0]), time.monotonic())
            return time.monotonic() - since_s > SIDECAR_PATIENCE * self._settings.watch_settle_s

        if not is_ready() and self._settings.watch:
            self._say(f"Waiting for movies in {self._raw}")
            self._context.wait_until(is_ready)
        if not collection.movies:
            raise InputError(f"found no movie in {self._raw}; {collection.describe_others()}")
        self._findings.lines["movies"] = collection.describe_movies()

    def _import(self, moves: Mapping[str, str], not_moved: Container[str]) -> FolderImport:
        """Update the import's tables. `moves` has corrected movies' new paths, and `not_moved` the others."""
        flags, record, collection = self._flags, self._record, self._collection
        if self._is_begun:
            check_remembered_dose(flags, record, collection, moves)
        else:
            offer_earlier_dose(flags, record, collection, self._is_tomography)
        if self._is_begun and (changes := changed_flags.import_changes(flags, record)):
            changed_flags.settle(changes, flags, record, self._if_changed, self._is_tomography, moves)
        import_settings = (
            choices.tilt_import(flags, record, self._is_begun)
            if self._is_tomography
            else choices.movie_import(flags, record, collection)
        )
        has_changed = bool(changed_flags.import_changes(flags, record))
        if not listed_movies(record):  # So that the user can answer one question at a time.
            self._remember_flags()
        is_anew = has_changed and (self._if_changed == "redo" or not self._is_begun)
        write = self._held.enter_context(contextlib.closing(GrowingTables())).write
        imported = FolderImport(
            collection, record.import_dir, import_settings, self._findings, write, extend=not is_anew
        )
        imported.start(moves, not_moved, self._patience_s)
        if not imported.movies and not self._context.wait_until(lambda: self._follow(imported)):
            imported.update(0.0)
        # Otherwise they are remembered once the correction has found that they suit its results.
        if has_changed or not self._is_begun:
            self._remember_flags()
        return imported

    def _remember_flags(self) -> None:
        if not self._settings.dry_run:
            records.save_record(self._flags.stored_in(self._record), self._say)

    @property
    def _patience_s(self) -> float:
        """How long a new movie waits for its sidecar."""
        if not (self._settings.watch and self._collection.has_sidecars()):
            return 0.0
        timeout_s = self._settings.watch_timeout_s or math.inf
        return min(SIDECAR_PATIENCE * self._settings.watch_settle_s, timeout_s / 2)

    def _follow(
        self, imported: FolderImport, finished: Container[str] | None = None, announce: Announce | None = None
    ) -> bool:
        """List the movies that have come since the last look. Returns whether any are listed."""
        try:
            self._collection.scan()
            if announce:
                announce(set(self._collection.movies).difference(imported.movies))
            imported.update(self._patience_s, finished)
        except (InputError, OSError) as error:
            if not imported.movies:
                raise
            self._findings.warn(f"new movies cannot be listed at present: {error}")
        return bool(imported.movies)
