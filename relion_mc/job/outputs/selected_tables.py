"""The selection that a job keeps current when it is given the flags of `relion_mc select`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from relion_mc.errors import InputError
from relion_mc.formats.relion import labels
from relion_mc.formats.summary import MovieSummary
from relion_mc.job.outputs.series_tables import SeriesTables
from relion_mc.job.outputs.table_files import Columns, JobTable, MovieTable, Row, TableState, write_synced
from relion_mc.job.outputs.tables import prose
from relion_mc.job.settings import JobSettings
from relion_mc.report.collection import CHANGE_BEFORE_NEW_LIMITS
from relion_mc.report.measures import MEASURES, plain_units
from relion_mc.report.selection import tables
from relion_mc.report.selection.limits import Limit, Selection
from relion_mc.report.selection.outliers import outlier_limits, peer_group

SELECTION_FOLDER = "selection/"
LIMITS_NAME = "limits.json"
CTF_TABLE_ENDING = "_ctf.star"


def rejected_columns(rows: Sequence[tuple[str, str, list[str]]]) -> Columns:
    """The table of the rejected, from each one's micrograph, movie and reasons."""
    return {
        labels.MICROGRAPH: [micrograph for micrograph, _, _ in rows],
        labels.MOVIE: [movie for _, movie, _ in rows],
        "mcReason": [prose(plain_units("; ".join(reasons))) for _, _, reasons in rows],
    }


class SelectedTables:
    """A JobTable: the kept rows of another, and the table of the rejected.

    New movies are appended. All is rewritten only when new outlier limits move a movie to the other side.
    """

    def __init__(self, selection: Selection, output_dir: str, source: JobTable) -> None:
        self._selection, self._folder = selection, output_dir + SELECTION_FOLDER
        self._limits: dict[str, tuple[Limit, ...]] = {}
        self._movies_at_limits = 0
        stored = {**asdict(selection), "with_ctf": source.path.endswith(CTF_TABLE_ENDING)}
        self._unwritten_limits = json.dumps(stored, indent=1) + "\n"
        if isinstance(source, SeriesTables):
            self._kept: JobTable = replace(
                source,
                path=self._folder + tables.KEPT_SERIES_TABLE,
                rename=lambda path: self._folder + path.removeprefix(output_dir),
                includes=lambda movie: source.includes(movie) and not self._reasons(movie),
            )
        else:
            assert isinstance(source, MovieTable)
            self._kept = replace(
                source,
                path=self._folder + tables.KEPT_TABLE,
                includes=lambda movie: source.includes(movie) and not self._reasons(movie),
            )
        self._rejected = MovieTable(
            self._folder + tables.REJECTED_TABLE,
            tables.REJECTED_BLOCK,
            self._rejected_columns,
            heading=lambda _: "",
            includes=lambda movie: bool(self._reasons(movie)),
        )

    @property
    def path(self) -> str:
        return self._kept.path

    def write(self, state: TableState) -> None:
        if self._selection.auto and self._renew_limits(state):
            state = replace(state, added=None)
        Path(self._folder).mkdir(exist_ok=True)
        if self._unwritten_limits:
            write_synced(self._folder + LIMITS_NAME, self._unwritten_limits)
            self._unwritten_limits = ""
        if state.added is None or any(self._reasons(movie) for _, movie in state.added):
            self._rejected.write(state)  # Not otherwise: one with no rows would look at every movie again.
        self._kept.write(state)

    def close(self) -> None:
        self._rejected.close()
        self._kept.close()

    def _reasons(self, movie: MovieSummary) -> list[str]:
        return self._selection.reasons(movie, self._limits.get(peer_group(movie), ()))

    def _rejected_columns(self, rows: Sequence[Row]) -> Columns:
        """A CTF job's entries name their micrographs; a motion job writes them."""
        return rejected_columns(
            [(entry.micrograph or one.root + ".mrc", one.movie, self._reasons(one)) for entry, one in rows]
        )

    def _renew_limits(self, state: TableState) -> bool:
        """Find the outlier limits anew if that is due, and say whether all rows must then be written."""
        is_current = len(state.finished) <= (1 + CHANGE_BEFORE_NEW_LIMITS) * self._movies_at_limits
        if is_current and state.added is not None:
            return False
        movies = [movie for _, movie in state.rows()]
        were_kept = [not self._reasons(movie) for movie in movies]
        self._limits, self._movies_at_limits = outlier_limits(movies), len(state.finished)
        return were_kept != [not self._reasons(movie) for movie in movies]


def with_selection(job: JobSettings, job_tables: list[JobTable]) -> list[JobTable]:
    """A job's tables, and its selection if it has one: of the table with the CTF, if it fits one.

    A selection that an earlier run left is kept true, by that run's limits.
    """
    selection, with_ctf = (job.selection, False) if job.selection else _read_limits(job.output_dir)
    if selection is None or not job_tables:
        return job_tables
    source = job_tables[0]
    if with_ctf or job.ctf:
        source = next((table for table in job_tables if table.path.endswith(CTF_TABLE_ENDING)), source)
    return [*job_tables, SelectedTables(selection, job.output_dir, source)]


def _read_limits(output_dir: str) -> tuple[Selection | None, bool]:
    """An earlier run's selection, if it had one, and whether its rows hold the CTF."""
    path = Path(output_dir, SELECTION_FOLDER, LIMITS_NAME)
    if not path.is_file():
        return None, False
    try:
        stored = json.loads(path.read_bytes())
        limits = [
            Limit(MEASURES[one["key"]].key, one["side"], float(one["value"])) for one in stored["limits"]
        ]
        return Selection(tuple(limits), stored["auto"], stored["keep_flagged"]), stored["with_ctf"]
    except (OSError, ValueError, TypeError, LookupError):
        raise InputError(
            f"{path}: expected the limits that an earlier run wrote, found a file that cannot be read as "
            f"such; give the selection's flags again, or delete {path.parent}"
        ) from None
