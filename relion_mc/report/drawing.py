"""Draws a job's page and PDF from its events. Run as a module, it is the process that `Reports` starts."""

import importlib
import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Callable
from itertools import chain
from pathlib import Path

from relion_mc.child import tune_process
from relion_mc.formats.atomic import replacing
from relion_mc.formats.summary import Summary
from relion_mc.report import events
from relion_mc.report.collection import Collection
from relion_mc.report.details import DetailStore
from relion_mc.report.item_detail import detail_key
from relion_mc.report.page.files import HEARTBEAT_S
from relion_mc.report.page.writer import PageWriter
from relion_mc.report.settings import PAGE, PDF, ReportSettings

PAGE_INTERVAL_S = 0.5
# The end of a job waits this long for pictures that are not drawn yet, such as those of a large older job.
LAST_PICTURES_S = 2.0


class Drawing:
    """Collects a job's events, and writes its page, its movies' pictures or its PDF when asked to.

    Attributes:
        problems: By file, why it could not be drawn at the last try.
    """

    def __init__(self, settings: ReportSettings, reads_micrographs: bool = False) -> None:
        self._settings, self._folder = settings, Path(settings.folder)
        self._collection = Collection(settings.kind, settings.is_watch)
        self._page = PageWriter(settings, self._collection)
        self._details = DetailStore(settings, reads_micrographs)
        # With `reads_micrographs` a stored detail may yet be improved, so each one is looked at.
        self._drawn_keys = set() if reads_micrographs else self._details.stored_keys()
        self._new: list[Summary] = []
        self._earlier: list[Summary] = []
        self.problems: dict[str, str] = {}

    @property
    def undrawn_movies(self) -> int:
        return len(self._new) + len(self._earlier)

    @property
    def has_ended(self) -> bool:
        return self._collection.ending is not None

    def notify(self, event: events.Event) -> None:
        self._collection.notify(event)
        self._page.notify(event)
        if not self._settings.kind.panels:
            return
        match event:
            case events.ItemFinished():
                self._new.append(event.summary)
            case events.ListChanged():
                self._earlier += [kept for kept in event.kept if detail_key(kept) not in self._drawn_keys]
            case events.JobEnded():
                self._earlier.reverse()  # The page of a finished job opens at its first movie.

    def draw_next_movie(self) -> None:
        """Draw one movie's pictures. The newest goes first, since the page of a running job shows it."""
        if self._new:
            self._attempt("pictures", lambda: self._details.make(self._new.pop()))
        else:
            self._attempt("pictures", lambda: self._details.load(self._earlier.pop()))

    def draw_movies(self, seconds: float) -> None:
        deadline_s = time.monotonic() + seconds
        while self.undrawn_movies and time.monotonic() < deadline_s:
            self.draw_next_movie()

    def draw_page(self) -> None:
        self._attempt(PAGE, self._page.write)

    def draw_pdf(self) -> None:
        def draw() -> None:
            from relion_mc.report.pdf.document import write_pdf

            with replacing(self._folder / PDF) as file:
                write_pdf(file, self._settings, self._collection, self._details)

        self._attempt(PDF, draw)

    def conclude(self) -> None:
        """Draw what is left of a job that has ended. One that was cut short gets no PDF, to save time."""
        assert self._collection.ending
        if self._collection.ending.stopped_by:
            self.draw_page()
            return
        self.draw_movies(LAST_PICTURES_S)
        self.draw_page()
        self.draw_pdf()
        if not self._collection.waiting:
            self._attempt("pictures", lambda: self._details.keep_only(self._collection.summaries.values()))
        if self.undrawn_movies:
            self.problems["pictures"] = (
                f"{self._folder / PAGE} lacks the pictures of up to {self.undrawn_movies} movies; "
                "`relion_mc report` draws them"
            )

    def _attempt(self, what: str, draw: Callable[[], object]) -> None:
        """Call `draw`, and note any error in `problems`, so that the job and the other reports go on."""
        try:
            draw()
            self.problems.pop(what, None)
        except Exception as error:
            self.problems[what] = f"{what} could not be drawn: {error}"


def _serve() -> None:
    """Run the drawing process until its job ends.

    It reads the settings and then lists of events from standard input. At the end it writes what could not
    be drawn to standard output.
    """
    requests: queue.SimpleQueue[list[events.Event]] = queue.SimpleQueue()
    importlib.import_module("relion_mc.report.pdf.document")  # Now, so that the end need not wait.
    drawing = Drawing(pickle.load(sys.stdin.buffer))

    def receive() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)  # The job was killed. A job that continues it must have the folder to itself.

    threading.Thread(target=receive, daemon=True).start()
    # An earlier run's page is replaced only once all that the job has sent so far is taken in.
    for event in chain(requests.get(), *(requests.get() for _ in range(requests.qsize()))):
        drawing.notify(event)
    drawn_s, is_changed = -HEARTBEAT_S, False
    while not drawing.has_ended:
        due_s = drawn_s + (PAGE_INTERVAL_S if is_changed else HEARTBEAT_S)
        try:
            request = requests.get(timeout=0 if drawing.undrawn_movies else max(due_s - time.monotonic(), 0))
        except queue.Empty:
            request = []
        for event in request:
            drawing.notify(event)
            is_changed = True
        if requests.empty():
            drawing.draw_movies(PAGE_INTERVAL_S / 5)
        if time.monotonic() >= due_s and not drawing.has_ended:
            drawing.draw_page()
            drawn_s, is_changed = time.monotonic(), False
    drawing.conclude()
    pickle.dump(list(drawing.problems.values()), sys.stdout.buffer)
    sys.stdout.buffer.flush()
    os._exit(0)


if __name__ == "__main__":
    tune_process()
    _serve()
