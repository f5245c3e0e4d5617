"""Draws logfile.pdf: a summary of the job, then single movies, the doubtful ones first."""

import functools
from typing import BinaryIO

from relion_mc.report.collection import Collection
from relion_mc.report.details import DetailStore, MovieDetail
from relion_mc.report.pdf.movie_pages import draw_movies
from relion_mc.report.pdf.sheet import open_sheet
from relion_mc.report.pdf.shown_movies import choose_movies
from relion_mc.report.pdf.summary_pages import draw_summary


def write_pdf(
    file: BinaryIO, job_name: str, collection: Collection, details: DetailStore, movie_pages: bool = True
) -> None:
    """Draw the report into an open file. Without `movie_pages` it holds only the summary."""
    movies = collection.in_time_order()
    reasons = ["; ".join(collection.reasons(movie)) for movie in movies]

    @functools.cache
    def load(index: int) -> MovieDetail:
        try:
            return details.load(movies[index])
        except OSError as error:  # The page's folder cannot be written, which must not cost the PDF.
            return MovieDetail("", problems=[str(error)])

    choice = choose_movies(movies, reasons)
    sample = [load(index) for index in choice.sample if movies[index].frames and not reasons[index]]
    statement = choice.statement if movie_pages else "Single movies are left out (--skip_logfile)."
    with open_sheet(file, job_name) as sheet:
        draw_summary(sheet, job_name, collection, movies, reasons, sample, statement)
        if movie_pages:
            shown = [(index + 1, movies[index], reasons[index], load(index)) for index in choice.shown]
            draw_movies(sheet, details.folder, shown)
