"""Where a job's reports go, and what they hold."""

from dataclasses import dataclass

from relion_mc.report.selection.limits import AUTO, Selection

PAGE = "report.html"
PDF = "logfile.pdf"
FILES_FOLDER = "report_files"


@dataclass(frozen=True)
class ReportSettings:
    """What the page and the PDF need to know that the events do not say.

    Attributes:
        folder: The job's folder, as the user names it.
        project: The folder from which the paths in the movies' summaries start.
        is_watch: Movies are still being recorded, so a run of bad ones, or a long pause, is an alert.
        movie_pages: The PDF shows single movies after its summary.
        selection: Where the page's thresholds start.
    """

    folder: str
    project: str = "."
    is_watch: bool = False
    movie_pages: bool = True
    selection: Selection = AUTO
