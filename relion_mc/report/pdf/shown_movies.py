"""Chooses the movies that the PDF report shows, so that its size and cost do not grow with the job."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from relion_mc.report.pdf.contents import MovieRow

MAX_DOUBTFUL = 80
MOST_MOVED = 20
SAMPLE_SIZE = 100
MAX_SHOWN = MAX_DOUBTFUL + MOST_MOVED + SAMPLE_SIZE


@dataclass(frozen=True)
class Selection:
    """Indices into a job's rows.

    Attributes:
        shown: The movies that get pictures, in the order of the pages.
        sample: Evenly spaced movies, which stand for all where records must be read.
        statement: The choice, in words.
    """

    shown: list[int]
    sample: list[int]
    statement: str


def doubtful_movies(rows: Sequence[MovieRow]) -> list[int]:
    """The flagged movies, then those that got a simpler model than was asked for."""
    doubtful = [index for index, row in enumerate(rows) if row.flagged or row.reason]
    return sorted(doubtful, key=lambda index: not rows[index].flagged)


def select_movies(rows: Sequence[MovieRow]) -> Selection:
    count, doubtful = len(rows), doubtful_movies(rows)
    sample = np.linspace(0, count - 1, min(count, SAMPLE_SIZE)).round().astype(int).tolist()
    if count <= MAX_SHOWN:
        order = ", the doubtful ones first" if doubtful else ""
        statement = f"Every corrected movie is shown after this summary{order}." if count else ""
        return Selection(list(dict.fromkeys([*doubtful, *range(count)])), sample, statement)
    worst = doubtful[:MAX_DOUBTFUL]
    most_moved = np.argsort([-row.total_px for row in rows], kind="stable")[:MOST_MOVED].tolist()
    shown = list(dict.fromkeys([*worst, *most_moved, *sample]))
    first = f"{len(worst)} of the {len(doubtful):,} doubtful ones, " if doubtful else ""
    statement = (
        f"{len(shown)} of the {count:,} movies are shown: {first}the {MOST_MOVED} that moved most, "
        f"and {SAMPLE_SIZE} evenly spaced through the list."
    )
    return Selection(shown, sample, statement)
