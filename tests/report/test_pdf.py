import dataclasses
import io
import math
import re
import shutil
import subprocess

import imagecodecs
import numpy as np
import pytest

from relion_mc.motion.model import Motion
from relion_mc.report.pdf.contents import Contents, MovieDetail, MovieRow
from relion_mc.report.pdf.document import write_pdf
from relion_mc.report.pdf.shown_movies import MAX_SHOWN, select_movies
from relion_mc.report.preview import encode_preview

pytestmark = [
    pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler"),
    pytest.mark.filterwarnings("error"),
]


def detail(frames=6, preview=True, step_px=1.0):
    rng = np.random.default_rng(0)
    time = np.arange(frames)[:, None]
    motion = Motion((300, 400), time * [step_px, -0.5], time[..., None, None] * rng.normal(size=(4, 4, 2)))
    images = rng.random((30, 40), np.float32), rng.random((64, 64), np.float32)
    return MovieDetail(motion, 1.0, 1.2, preview=encode_preview(*images, 1.4) if preview else None)


def rows(count):
    return [MovieRow(f"Movies/m{i}.tif", 5.0 + i % 7, 2.0, 3.0, "local", 0.4) for i in range(count)]


def pdf(contents, **options):
    file = io.BytesIO()
    write_pdf(file, contents, **options)
    return file.getvalue()


def poppler(*words, data):
    done = subprocess.run(words, input=data, capture_output=True, check=True)
    assert b"Syntax" not in done.stderr
    return done.stdout


def pages(contents, **options):
    return poppler("pdftotext", "-layout", "-", "-", data=pdf(contents, **options)).decode().split("\f")[:-1]


@pytest.fixture
def job():
    table = rows(6)
    table[2] = dataclasses.replace(table[2], model="global", reason="the local model did not help")
    table[4] = dataclasses.replace(table[4], model="none", flagged=True, reason="no shared signal")
    failures = [("Movies/cut.tif", "Movies/cut.tif: the file is cut short")]
    return Contents("MotionCorr/job002/", table, lambda _: detail(), failures, [("Device", "CPU")])


def test_the_summary_comes_first_and_then_the_doubtful_movies(job):
    summary, *movie_pages = pages(job)
    for text in ("job002", "Device", "cut short", "no shared signal", "did not help", "against dose"):
        assert text in summary
    assert re.findall(r"m(\d)\.tif", "".join(movie_pages)) == list("420135")
    assert "FLAGGED: plain sum: no shared signal" in movie_pages[0]


def test_movie_pages_can_be_left_out(job):
    (summary,) = pages(job, movie_pages=False)
    assert "--skip_logfile" in summary and "against dose" in summary


def test_a_preview_is_embedded_once_and_as_it_is(job):
    assert pdf(job).count(detail().preview) == len(job.rows)


def test_local_tracks_lie_on_the_micrograph_and_follow_the_specimen():
    thumbnail = np.ones((40, 40), np.float32)
    thumbnail[:20] = 0
    # Only the dark first rows move, towards +x: their correction is negative.
    field = np.zeros((2, 23, 4, 2))
    field[1, :8, :, 0] = -3
    movie = MovieDetail(Motion((400, 400), np.zeros((2, 2)), field), 1, 1, 0, encode_preview(thumbnail, None))
    area = ["-r", "144", "-x", "74", "-y", "124", "-W", "296", "-H", "296"]
    data = pdf(Contents("job", rows(1), lambda _: movie))
    picture = imagecodecs.png_decode(poppler("pdftoppm", "-png", "-f", "2", *area, "-", data=data))
    red, green, blue = picture.astype(int).transpose(2, 0, 1)
    assert blue[:140].mean() + 50 < blue[156:].mean()
    track_y, track_x = np.nonzero(green - blue > 150)
    _, start_x = np.nonzero(red - green > 120)
    assert track_y.max() < 140 and track_x.mean() > start_x.mean() + 5


def test_any_name_is_printed():
    names = ["Movies/试样.tif", "Movies/é (1) \\ Å.tif", "Movies/\udcff.tif", "long/" * 500 + "end.tif"]
    table = [MovieRow(name, 1, 1, 0, flagged=True, reason=name) for name in names]
    text = "".join(pages(Contents("作业/", table, lambda _: detail(), [(name, name) for name in names])))
    for shown in (r"\u8bd5\u6837.tif", "é (1) \\ Å.tif", r"\udcff.tif", "long/end.tif"):
        assert shown in text


def test_movies_without_preview_verdict_or_record_get_their_place():
    def load(index):
        if index:
            raise OSError("m1.star is gone")
        return detail(preview=False)

    summary, movies = pages(Contents("job", [MovieRow(f"m{i}.tif", 1, 1, 0) for i in range(2)], load))
    assert "score" not in summary
    assert "no preview" in movies and "m1.star is gone" in movies


@pytest.mark.parametrize(
    ("value", "frames"), [(0.0, 1), (0.0, 2), (math.nan, 3), (-9999.0, 3), (1e30, 3), (1e-30, 3)]
)
def test_degenerate_figures_are_drawn(value, frames):
    table = [MovieRow("a.tif", value, value, value, "none", value)]
    assert len(pages(Contents("job", table, lambda _: detail(frames, step_px=value)))) == 2


def test_a_job_in_which_every_movie_failed():
    failures = [(f"m{i}.tif", "empty") for i in range(1000)]
    text = "".join(pages(Contents("job", [], None, failures)))
    assert "m199.tif" in text and "800 more: see failed_movies.star" in text


def test_a_large_job_shows_a_stated_selection_and_reads_only_that():
    table, movie, loaded = rows(20_000), detail(3, preview=False), []
    table[777] = dataclasses.replace(table[777], total_px=900.0)
    for index in range(50, len(table), 100):
        table[index] = dataclasses.replace(table[index], flagged=True, reason="no shared signal")
    shown = select_movies(table).shown
    assert shown[0] == 50 and {777, 0, 19_999} < set(shown) and len(shown) <= MAX_SHOWN
    summary = pages(Contents("job", table, lambda index: loaded.append(index) or movie))[0]
    assert sorted(loaded) == sorted(shown)
    assert f"{len(shown)} of the 20,000 movies are shown: 80 of the 200 doubtful ones" in summary
