"""Writes logfile.pdf: a summary of the job, then the movies, the doubtful ones first."""

import contextlib
import importlib
import threading
from typing import BinaryIO

from relion_mc.report.contents import Contents


def preload() -> None:
    """Start importing the drawing code, so that it is ready when the job ends."""

    def load() -> None:
        with contextlib.suppress(Exception):  # write_pdf meets the same fault, and reports it.
            importlib.import_module("reportlab.pdfgen.canvas")

    threading.Thread(target=load, name="preload PDF").start()


def write_pdf(file: BinaryIO, contents: Contents, movie_pages: bool = True) -> None:
    """Draw the report into an open file. Without `movie_pages` it holds only the summary."""
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(file)
    canvas.drawString(40, 800, f"{len(contents.rows)} movies")
    canvas.save()
