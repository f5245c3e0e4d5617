"""The table of CTF fits in a job that is continued with other flags."""

import shutil
import signal
from pathlib import Path

import pytest

from relion_mc import write_report
from tests.jobs.tiny_project import (
    OUT,
    WILDCARD,
    correct,
    details,
    ended,
    listed,
    started,
    wait_until,
    write_movie,
)

FITS = OUT + "micrographs_ctf.star"
CONTINUE = (*WILDCARD, "--only_do_unfinished")
KEEP = ("--if_changed", "keep")
CTF = ("--ctf", "--Box", 128, "--Cs", 2.7)


@pytest.fixture(autouse=True)
def movies():
    return [write_movie(f"Movies/m{index}.tif", index, shape=(4, 256, 256)) for index in range(2)]


@pytest.mark.parametrize("optics", [("--Cs", 0.01), ("--Q0", 0.07)])
def test_fits_are_not_listed_under_other_optics(optics):
    correct(*CONTINUE, *CTF)
    assert "leaves out 2 micrographs" in correct(*CONTINUE, *optics, *KEEP).err
    assert listed(FITS) == [] and listed() == ["m0", "m1"]
    assert correct(*CONTINUE).err == "" and listed(FITS) == ["m0", "m1"]
    assert "Fitting the CTF of 2" in correct(*CONTINUE, *CTF, *optics).out and listed(FITS) == ["m0", "m1"]


def test_a_job_that_fitted_is_not_continued_without_fits_unasked():
    correct(*CONTINUE, *CTF)
    assert "--ctf was on, is off" in correct(*CONTINUE, expect=1).err and listed(FITS) == ["m0", "m1"]


def test_a_movie_that_is_redone_without_a_fit_leaves_the_tables_with_a_warning(movies):
    correct(*CONTINUE, *CTF, "--max_defocus", 200000, "--keep_flagged")
    write_movie(movies[0], 7, shape=(4, 256, 256))
    assert "leaves out 1 micrographs" in correct(*CONTINUE, *KEEP).err
    assert listed(FITS) == listed(OUT + "selection/micrographs.star") == ["m1"]


def test_a_watch_fits_finished_micrographs_before_any_movie_comes():
    correct(*CONTINUE)
    with started(*CONTINUE, *CTF, "--watch", "--watch_settle", 0.1) as process:
        wait_until(lambda: listed(FITS) == ["m0", "m1"], process)
        process.send_signal(signal.SIGTERM)
        assert "0 movies corrected" in ended(process).last_line


def test_a_watch_fits_the_micrographs_of_archived_movies(movies):
    correct(*CONTINUE)
    for movie in movies:
        Path(movie).unlink()
    correct(*CONTINUE, *CTF, "--watch_timeout", 0.2, "--watch_settle", 0.05)
    assert listed(FITS) == ["m0", "m1"]


def test_the_page_shows_a_fit_from_the_preview_until_another_fit_replaces_it():
    def spectra():
        assert all(detail["is_fitted"] and detail["profile"] for detail in details(OUT))
        return [detail["spectrum"]["file"] for detail in details(OUT)]

    correct(*CONTINUE, *CTF)
    assert [name.endswith("_preview.jpg") for name in spectra()] == [True, True]
    assert not list(Path(OUT).rglob("*.fit.jpg"))
    correct(*CONTINUE, *CTF, "--Q0", 0.3)
    shutil.rmtree(OUT + "report_files/movies")
    write_report(OUT)
    assert [name.endswith(".fit.jpg") for name in spectra()] == [True, True]
