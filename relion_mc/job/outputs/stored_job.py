"""Reads a job's folder as it stands: finished or running, and made by this program or by RELION."""

import contextlib
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from relion_mc.errors import InputError
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import Table, read_tables
from relion_mc.formats.summary import MovieSummary
from relion_mc.job.control.lock import is_claimed
from relion_mc.job.motioncorr.summaries import read_result
from relion_mc.job.outputs import naming
from relion_mc.job.outputs.identity import file_stamp
from relion_mc.job.outputs.index import read_index
from relion_mc.job.outputs.notes import read_notes

MOTION_LABELS = (labels.MOTION_TOTAL, labels.MOTION_EARLY, labels.MOTION_LATE)


@dataclass(frozen=True, eq=False)
class StoredJob:
    """What a job's folder says.

    Attributes:
        table: Its joint table, as a path from the working folder.
        project: The folder from which the paths in its tables and summaries start.
        summaries: The movies that the table lists, in its order.
        failures: (name, cause) of each that was skipped.
        facts: What the job understood of its input.
        warnings: Those about the whole job.
        is_running: A job holds the folder now.
        blocks: Those of the joint table, by name.
        result_tables: The rows behind `summaries`: one table, or one for each tilt series.
    """

    table: str
    project: str
    summaries: list[MovieSummary]
    failures: list[tuple[str, str]]
    facts: tuple[tuple[str, str], ...]
    warnings: tuple[str, ...]
    is_running: bool
    blocks: dict[str, Table]
    result_tables: list[Table]


def read_job(folder: str | os.PathLike[str]) -> StoredJob:
    """`folder` may also be the job's joint table. Nothing is written."""
    table = _find_table(Path(folder))
    folder, tables = table.parent, read_tables(table)
    index, summaries, finder = read_index(str(folder)), [], _Finder(folder)
    by_root = {summary.root: summary for summary in index.values()}
    results = list(_result_tables(dict(tables), finder))
    for rows, groups, series in results:
        motions = zip(*(_numbers(rows, label) for label in MOTION_LABELS), strict=True)
        columns = zip(
            rows[labels.MICROGRAPH], groups, _numbers(rows, labels.STAGE_TILT), motions, strict=True
        )
        for micrograph, group, tilt_deg, motion_px in columns:
            root = micrograph.removesuffix(naming.IMAGE_SUFFIXES["micrograph"])
            found = finder.locate(root + naming.RECORD_SUFFIX).removesuffix(naming.RECORD_SUFFIX)
            summary = by_root.get(root)
            if not summary or summary.provenance.record_stamp != file_stamp(found + naming.RECORD_SUFFIX):
                summary = read_result(found, 0.0, finder.project) or MovieSummary(movie=micrograph, root=root)
            root = os.path.relpath(found, finder.project) if finder.is_renamed else root
            summaries.append(
                replace(
                    summary,
                    root=root,
                    optics_group=group,
                    series=series,
                    stage_tilt_deg=tilt_deg,
                    motion_px=motion_px,
                )
            )
    facts, warnings = read_notes(str(folder))
    failures = list(_failures(folder))
    return StoredJob(
        str(table),
        finder.project,
        summaries,
        failures,
        facts,
        warnings,
        is_claimed(str(folder)),
        tables,
        [rows for rows, _, _ in results],
    )


class _Finder:
    """Finds the files that a table names from its project, wherever the job's folder is now.

    Attributes:
        project: The project's folder; the job's own if the job was renamed or taken out of its project.
        is_renamed: The paths in the tables do not lead to the job's folder from any folder above it.
    """

    def __init__(self, folder: Path) -> None:
        self.project, self.is_renamed = ".", False
        self._folder = folder
        self._prefix: str | None = None

    def locate(self, name: str) -> str:
        if self._prefix is None:
            self._learn(name)
        return os.path.join(self.project, name.removeprefix(self._prefix or ""))  # noqa: PTH118 (a Path is slow)

    def _learn(self, name: str) -> None:
        """The first file that is found tells where all are."""
        here, parts = self._folder.resolve(), name.split("/")
        for project in (Path(), *(Path(os.path.abspath(self._folder)).parents), here, *here.parents):  # noqa: PTH100
            if (path := project / name).exists() and path.parent.resolve().is_relative_to(here):
                self.project, self._prefix = str(project), ""
                return
        for start in range(1, len(parts)):
            if parts[start] and self._folder.joinpath(*parts[start:]).exists():
                self.project, self.is_renamed = str(self._folder), True
                self._prefix = "/".join(parts[:start]) + "/"
                return


def _find_table(given: Path) -> Path:
    names = (naming.JOINT_TABLE, naming.TILT_SERIES_TABLE)
    for table in (given, *(given / name for name in names)):
        if table.is_file():
            return table
    found = "neither" if given.is_dir() else "no such folder"
    raise InputError(f"{given}: expected a job's folder with {' or '.join(names)}, found {found}")


def _result_tables(tables: dict[str, Table], finder: _Finder) -> Iterator[tuple[Table, list[str], str]]:
    """Each table of micrographs, with the name of each row's optics group, and that of its tilt series."""
    if listed := tables.get("global"):
        groups = listed[labels.GROUP_NAME] if labels.GROUP_NAME in listed else [""] * len(listed)
        for name, path, group in zip(
            listed[labels.SERIES_NAME], listed[labels.SERIES_FILE], groups, strict=True
        ):
            for rows in read_tables(finder.locate(path)).values():
                yield rows, [group] * len(rows), name
        return
    optics = tables.pop("optics", Table())
    has_names = labels.GROUP in optics and labels.GROUP_NAME in optics
    names = dict(zip(optics[labels.GROUP], optics[labels.GROUP_NAME], strict=True)) if has_names else {}
    for rows in filter(len, tables.values()):
        numbers = rows[labels.GROUP] if labels.GROUP in rows else [""] * len(rows)
        yield rows, [names.get(number, "") for number in numbers], ""


def _numbers(rows: Table, label: str) -> list[float]:
    return rows.numbers(label) if label in rows else [math.nan] * len(rows)


def _failures(folder: Path) -> Iterator[tuple[str, str]]:
    with contextlib.suppress(InputError):
        for rows in read_tables(folder / naming.FAILED_TABLE).values():
            for label in (labels.MOVIE, labels.SERIES_FILE):
                if label in rows and "mcCause" in rows:
                    yield from zip(rows[label], rows["mcCause"], strict=True)
