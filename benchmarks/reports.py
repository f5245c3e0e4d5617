"""What the page costs a job and a browser, in a small and a large collection: python -m benchmarks.reports

The summaries are made up. The browser's figures need Chromium and its driver.
"""

import argparse
import contextlib
import io
import pickle
import shutil
import tempfile
import time
from pathlib import Path

import psutil

from relion_mc.formats.summary import MovieSummary
from relion_mc.report import events
from relion_mc.report.collection import Collection
from relion_mc.report.console import Console
from relion_mc.report.drawing import Drawing
from relion_mc.report.page.writer import ROWS_PER_FILE
from relion_mc.report.settings import ReportSettings
from tests.report.browser import open_browser
from tests.report.summaries import good_movie

TIME_ACTION = """
    const [action, done] = [new Function(arguments[0]), arguments[1]];
    const start = performance.now();
    action();
    setTimeout(() => done(performance.now() - start));
"""
ACTIONS = {
    "a step of a dragged threshold": "page.setLimit('motion', 'max', 12 + 8 * Math.random(), false)",
    "showing another movie": "page.step(-1)",
    "taking in new movies": "page.update(true)",
}


def made_up(number: int) -> MovieSummary:
    name = (
        f"Movies/GridSquare_{number // 300}/Data/FoilHole_{number}_Data_11_12_20260101_090000_fractions.tiff"
    )
    return good_movie(number, movie=name)


def leader_ms_per_movie(movies: list[MovieSummary]) -> float:
    """The work in the job's own process: a watch's line and alerts, and passing the event on."""
    with contextlib.redirect_stdout(io.StringIO()):
        console, start_s = Console(Collection(is_watch=True)), time.process_time()
        for movie in movies:
            console.notify(event := events.MovieFinished(movie))
            pickle.dumps([event])
    return 1000 * (time.process_time() - start_s) / len(movies)


def page_kb_per_movie(folder: Path, movies: list[MovieSummary]) -> float:
    """The page is written after each of the last movies, as in a slow watch."""
    drawing, process = Drawing(ReportSettings(f"{folder}/", is_watch=True)), psutil.Process()
    drawing.notify(events.ListChanged(len(movies), 0, kept=tuple(movies[:-ROWS_PER_FILE])))
    drawing.draw_page()
    before = process.io_counters().write_chars
    for movie in movies[-ROWS_PER_FILE:]:
        drawing.notify(events.MovieFinished(movie))
        drawing.draw_page()
    return (process.io_counters().write_chars - before) / ROWS_PER_FILE / 1000


def browser_cpu_s() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def time_browser(folder: Path) -> None:
    with open_browser() as browser:
        time.sleep(3)  # Chromium goes on starting for a while.
        start_s, used_s = time.perf_counter(), browser_cpu_s()
        browser.get((folder / "report.html").as_uri())
        while not browser.execute_script("return document.querySelector('#list tr') !== null"):
            time.sleep(0.05)
        wall_s, cpu_s = time.perf_counter() - start_s, browser_cpu_s() - used_s
        print(f"  the page opens in {wall_s:.2f} s, with {cpu_s:.2f} s of CPU time in all of Chromium")
        for name, action in ACTIONS.items():
            times_ms = sorted(browser.execute_async_script(TIME_ACTION, action) for _ in range(7))
            print(f"  {name}: {times_ms[3]:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[1000, 50_000], help="sizes of the collection")
    for count in parser.parse_args().counts:
        movies = list(map(made_up, range(count)))
        with tempfile.TemporaryDirectory() as folder:
            print(f"{count} movies")
            print(f"  in the job's process: {leader_ms_per_movie(movies):.2f} ms a movie")
            print(f"  written for the page: {page_kb_per_movie(Path(folder), movies):.0f} kB a movie")
            if shutil.which("chromedriver"):
                time_browser(Path(folder))


if __name__ == "__main__":
    main()
