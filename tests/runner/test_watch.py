"""Following a collection."""

import signal
from pathlib import Path

import numpy as np
import pytest

from relion_mc.formats.mrc import write_image
from relion_mc.formats.relion.record import read_record
from relion_mc.formats.relion.star import read_star
from relion_mc.jobs.motioncorr.settings import JobSettings
from relion_mc.jobs.motioncorr.source import MovieSource
from relion_mc.runner import watching
from tests.jobs.tiny_project import (
    JOINT,
    OUT,
    WILDCARD,
    column,
    correct,
    ended,
    listed,
    make_movies,
    markers,
    results,
    started,
    wait_until,
    write_list,
    write_movie,
)

WATCH = ("--watch", "--watch_settle", 0.1)


def test_a_wildcard_is_followed_until_a_signal():
    whole = Path(write_movie("staged.tif")).read_bytes()
    with started(*WILDCARD, *WATCH) as process:
        wait_until(Path(OUT).exists, process)
        write_movie("Movies/b.tif")
        wait_until(lambda: listed() == ["b"], process)
        Path("Movies/b.tif").unlink()
        Path("Movies/a.tif").write_bytes(whole[:5000])
        wait_until(Path(OUT, "failed_movies.star").exists, process)
        Path("Movies/a.tif").write_bytes(whole)
        wait_until(lambda: listed() == ["a", "b"], process)
        write_movie("Movies/a.tif", shape=(6, 64, 80))
        wait_until(lambda: "N = 6" in Path(OUT, "Movies/a.log").read_text(), process)
        process.send_signal(signal.SIGTERM)
        output = ended(process)
    assert "2 movies corrected, 0 failed" in output.last_line
    assert read_record(OUT + "Movies/a.star").movie_shape[0] == 6
    assert markers() == ["SUCCESS"] and Path(OUT, "logfile.pdf").exists()
    assert not Path(OUT, "failed_movies.star").exists()


def test_a_list_that_grows_is_followed():
    with started(*WATCH) as process:
        wait_until(Path(OUT).exists, process)
        write_list([write_movie("a.tif"), "b.tif"])
        wait_until(lambda: listed() == ["a"], process)
        write_list(["a.tif", "b.tif", "a.tif", write_movie("a.mrc")])
        write_movie("b.tif")
        wait_until(lambda: listed() == ["a", "b"] and column(OUT + "failed_movies.star", "mcCause"), process)
        process.send_signal(signal.SIGINT)
        assert "would share the output" in ended(process).err


def test_a_watch_that_times_out_has_the_results_of_a_plain_job():
    write_list([*make_movies(3), "never.tif"])
    correct("--do_at_most", 1)
    output = correct(*WATCH, "--watch_timeout", 0.3, "--only_do_unfinished")
    assert "2 movies corrected, 1 failed" in output.last_line
    watched = results()
    correct()
    assert results() == watched


def test_a_first_movie_of_the_wrong_size_does_not_end_the_watch(monkeypatch):
    written = watching.Watcher.written

    def followed_by_another(self):
        entries = written(self)
        if entries and not Path("Movies/b.tif").exists():
            write_movie("Movies/b.tif")
        return entries

    monkeypatch.setattr(watching.Watcher, "written", followed_by_another)
    write_movie("Movies/a.tif", shape=(4, 16, 16))
    write_image("gain.mrc", np.ones((64, 80), np.float32), 1.0)
    output = correct(*WILDCARD, *WATCH, "--watch_timeout", 0.3, "--gainref", "gain.mrc")
    assert "1 movie corrected, 1 failed" in output.last_line


def test_a_list_that_never_comes_fails_the_watch():
    assert "movies.star" in correct(*WATCH, "--watch_timeout", 0.3, expect=1).err


def test_a_list_whose_pixel_size_changes_ends_the_watch_with_true_tables():
    make_movies(1)
    with started(*WATCH) as process:
        wait_until(listed, process)
        Path("movies.star").write_text(Path("movies.star").read_text().replace("1.500000", "2.500000"))
        assert "Movies/m00.tif changed during the watch (--angpix was 1.5, is 2.5)" in ended(process, 1).err
    assert read_star(JOINT)["optics"]["rlnMicrographPixelSize"] == ["1.500000"] and listed() == ["m00"]


class TestSettling:
    """The watcher alone, on a clock that the test moves."""

    now_s = 0.0

    @pytest.fixture(autouse=True)
    def watcher(self, monkeypatch):
        monkeypatch.setattr(watching, "time", self)
        job = JobSettings(inputs=("*.tif",), pixel_size_angstrom=1, voltage_kv=300, watch_settle_s=5)
        self.watcher, self.seen = watching.Watcher(MovieSource(job), job), set()

    def monotonic(self):
        return self.now_s

    def taken_at(self, now_s):
        self.now_s = now_s
        if listing := self.watcher.changed_listing():
            self.watcher.expect(set(listing.entries) - self.seen)
            self.seen.update(listing.entries)
        return [entry.key for entry in self.watcher.written()]

    def test_a_file_is_taken_once_it_has_stopped_changing(self):
        write_movie("a.tif", shape=(2, 64, 80))
        assert self.taken_at(0) == self.taken_at(4) == []
        write_movie("a.tif")
        assert self.taken_at(6) == self.taken_at(10) == []
        assert (self.taken_at(12), self.taken_at(100)) == (["a.tif"], [])

    def test_the_time_that_listing_takes_counts_for_an_announced_file_that_stays_as_it_was(self):
        self.now_s = 0
        self.watcher.announce([write_movie("a.tif"), write_movie("b.tif", shape=(2, 64, 80))])
        write_movie("b.tif")
        assert [self.taken_at(now_s) for now_s in (3, 4, 5, 7, 8)] == [[], [], ["a.tif"], [], ["b.tif"]]

    def test_a_movie_that_is_shorter_than_usual_waits_longer(self):
        write_movie("a.tif")
        assert (self.taken_at(0), self.taken_at(6)) == ([], ["a.tif"])
        write_movie("b.tif", shape=(3, 64, 80))
        assert (self.taken_at(7), self.taken_at(30), self.taken_at(70)) == ([], [], ["b.tif"])

    @pytest.mark.parametrize("source", ["*.tif", "movies.star"])
    def test_movies_that_came_while_the_job_was_suspended_are_taken_before_it_times_out(self, source):
        optics = {"pixel_size_angstrom": 1.5, "voltage_kv": 300}
        job = JobSettings(inputs=(source,), watch=True, watch_settle_s=5, watch_timeout_s=60, **optics)
        self.watcher = watching.Watcher(MovieSource(job), job)
        write_list([write_movie("a.tif")])
        assert [self.taken_at(now_s) for now_s in (0, 1, 10)] == [[], [], ["a.tif"]]
        self.now_s = 1000
        write_list(["a.tif", write_movie("b.tif")])
        assert not self.watcher.has_timed_out
        assert self.taken_at(1000) == [] and not self.watcher.has_timed_out
        assert [self.taken_at(now_s) for now_s in (1001, 1010, 1100)] == [[], ["b.tif"], []]
        assert self.watcher.has_timed_out


def test_a_file_that_takes_anothers_place_in_the_list_takes_its_results():
    write_list([write_movie("Movies/a.mrc")])
    with started(*WATCH) as process:
        wait_until(lambda: listed() == ["a"], process)
        write_list([write_movie("Movies/a.tif")])
        wait_until(
            lambda: column(OUT + "quality.star", "rlnMicrographMovieName") == ["Movies/a.tif"], process
        )
        process.terminate()
        assert "1 movie corrected, 0 failed" in ended(process).out
