"""Writes logfile.pdf: a summary of the job, then the movies, the doubtful ones first."""

import contextlib
import functools
import importlib
import threading
from typing import BinaryIO

from relion_mc.report.pdf.contents import Contents, MovieDetail
from relion_mc.report.pdf.shown_movies import select_movies


def preload() -> None:
    """Start importing the drawing code, so that it is ready when the job ends."""

    def load() -> None:
        with contextlib.suppress(Exception):  # write_pdf meets the same fault, and raises it.
            for module in ("movie_pages", "summary_pages"):
                importlib.import_module(f"relion_mc.report.pdf.{module}")

    threading.Thread(target=load, name="preload PDF").start()


def write_pdf(file: BinaryIO, contents: Contents, movie_pages: bool = True) -> None:
    """Draw the report into an open file. Without `movie_pages` it holds only the summary."""
    from relion_mc.report.pdf.movie_pages import draw_movies
    from relion_mc.report.pdf.sheet import open_sheet
    from relion_mc.report.pdf.summary_pages import draw_summary

    @functools.cache
    def load(index: int) -> MovieDetail | str:
        try:
            return contents.load(index)
        except Exception as error:  # One unreadable record must not cost the whole report.
            return str(error) or type(error).__name__

    selection = select_movies(contents.rows)
    trusted = (index for index in selection.sample if not contents.rows[index].flagged)
    sample = [detail for detail in map(load, trusted) if isinstance(detail, MovieDetail)]
    statement = selection.statement if movie_pages else "Single movies are left out (--skip_logfile)."
    with open_sheet(file, contents.title) as sheet:
        draw_summary(sheet, contents, sample, statement)
        if movie_pages:
            draw_movies(sheet, [(index + 1, contents.rows[index], load(index)) for index in selection.shown])
