"""Reads a job's input: a movie STAR file of any RELION version, a tilt-series STAR file, or wildcards."""

from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from relion_mc.errors import InputError
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Table, read_tables
from relion_mc.formats.wildcards import expand_wildcards
from relion_mc.job.inputs import ctf_optics
from relion_mc.job.inputs.doses import with_recorded_doses
from relion_mc.job.inputs.listing import Listing
from relion_mc.job.inputs.optics import (
    DEFAULT_OPTICS,
    complete_optics,
    make_entries,
    overruled_flags,
    single_group,
)
from relion_mc.job.inputs.tilt_series import is_tilt_series_list, read_tilt_series
from relion_mc.job.outputs.naming import Places
from relion_mc.job.settings import JobSettings


def is_table(inputs: Sequence[str]) -> bool:
    tables = [name for name in inputs if name.lower().endswith(".star")]
    if tables and len(inputs) > 1:
        raise InputError(f"--i: expected one STAR file, or only movies; found {', '.join(inputs[:3])}")
    return bool(tables)


def read_listing(job: JobSettings) -> Listing:
    """The input alone, with no look at earlier results."""
    if is_table(job.inputs):
        return read_table(job)
    files = matching_files(job.inputs, filter(None, (job.gain_path, job.defect_path)))
    if not files:
        raise InputError(f"no file matches {' '.join(job.inputs)} in {Path.cwd()}")
    return list_files(job, files)


def matching_files(
    patterns: Sequence[str], other_inputs: Iterable[str], known: Container[str] = ()
) -> list[str]:
    """What the wildcards match, apart from the gain and the like, which often lie among the movies."""
    places = Places()
    others = {place for path in other_inputs for place in places.of_input(path)}
    return [
        name
        for name in expand_wildcards(patterns, known)
        if name in known or places.of_name(name) not in others
    ]


def list_files(job: JobSettings, files: list[str]) -> Listing:
    """The listing of movies that are named directly."""
    optics = complete_optics(single_group(job.inputs[0]), job)
    entries = make_entries(Table({labels.MOVIE: files}), [1] * len(files), optics, job)
    return Listing(
        entries,
        optics,
        assumes_optics=job.cs_mm is None and not job.ctf,
        warnings=ctf_optics.assumptions(Table(), job),
    )


def read_table(job: JobSettings) -> Listing:
    return with_recorded_doses(_read_list(job), job)


def _read_list(job: JobSettings) -> Listing:
    path = job.inputs[0]
    tables = read_tables(path)
    if is_tilt_series_list(tables):
        return read_tilt_series(tables["global"], job)
    optics = tables.pop("optics", Table())
    movies = _movie_table(tables, path, may_be_absent=len(optics) > 0)
    return list_rows(movies, optics, job)


def list_rows(movies: Table, optics: Table, job: JobSettings, column: str = labels.MOVIE) -> Listing:
    """The listing of the files in one column. The optics table may be empty."""
    stated = optics if len(optics) else movies
    assumes_optics = labels.SPHERICAL_ABERRATION not in stated and job.cs_mm is None and not job.ctf
    if len(optics):
        groups = _renumbered_groups(movies, optics)
    else:
        optics, groups = _optics_of_rows(movies)
    optics = complete_optics(optics, job)
    entries = make_entries(movies, groups, optics, job, column=column)
    warnings = overruled_flags(optics, job) + ctf_optics.assumptions(stated, job)
    return Listing(entries, optics, (movies.path,), assumes_optics=assumes_optics, warnings=warnings)


def _movie_table(tables: dict[str, Table], path: str, may_be_absent: bool) -> Table:
    with_movies = [name for name, table in tables.items() if labels.MOVIE in table]
    if "movies" in with_movies or len(with_movies) == 1:
        return tables["movies" if "movies" in with_movies else with_movies[0]]
    if with_movies:
        raise InputError(f"{path}: expected one table of movies, found data_{' and data_'.join(with_movies)}")
    if any(labels.MICROGRAPH in table for table in tables.values()):
        raise InputError(
            f"{path}: expected a list of movies ({labels.MOVIE}), "
            f"found a list of micrographs ({labels.MICROGRAPH}); "
            "import the movies with --do_movies"
        )
    if may_be_absent and not any(map(len, tables.values())):
        return Table({labels.MOVIE: [], labels.GROUP: []}, path)
    found = ", ".join(f"data_{name}" for name in tables) or "none"
    raise InputError(f"{path}: expected a table with a column {labels.MOVIE}, found {found}")


def _renumbered_groups(movies: Table, optics: Table) -> list[int]:
    """Each movie's group, as the position of its row in the optics table."""
    if len(optics) == 1 and (labels.GROUP not in movies or labels.GROUP not in optics):
        return [1] * len(movies)
    positions: dict[float, int] = {}
    for row, number in enumerate(optics.numbers(labels.GROUP)):
        if positions.setdefault(number, row + 1) != row + 1:
            raise InputError(f"{optics.where(row)}: expected optics group {number:g} once, found it twice")
    numbers = movies.numbers(labels.GROUP)
    for row, number in enumerate(numbers):
        if number not in positions:
            raise InputError(f"{movies.where(row)}: optics group {number:g} is not in data_optics")
    return [positions[number] for number in numbers]


def _optics_of_rows(movies: Table) -> tuple[Table, list[int]]:
    """Before RELION 3.1 any optics stand in the movies' own rows: a group for each distinct set."""
    present = [label for label in (labels.PIXEL_SIZE, labels.VOLTAGE, *DEFAULT_OPTICS) if label in movies]
    if not present or not len(movies):
        return single_group(movies.path), [1] * len(movies)
    numbers: dict[tuple[float, ...], int] = {}
    rows = zip(*map(movies.numbers, present), strict=True)
    groups = [numbers.setdefault(values, len(numbers) + 1) for values in rows]
    optics = Table.from_rows(
        {
            labels.GROUP_NAME: f"opticsGroup{number}",
            labels.GROUP: number,
            **dict(zip(present, values, strict=True)),
        }
        for values, number in numbers.items()
    )
    optics.path = movies.path
    return optics, groups
