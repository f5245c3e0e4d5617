"""Reports, selections and results of RELION's own CTF and tomography jobs, and of a job of another kind."""

import shutil
from pathlib import Path

import pytest
import starfile

from relion_mc import read_results, select, write_report
from relion_mc.cli.main import main
from relion_mc.formats.relion.star import read_tables
from relion_mc.report.page.files import read_status
from tests.jobs.polish import project as polishing
from tests.jobs.tiny_project import OUT, details
from tests.support import REAL

SAMPLES, FITS = REAL.parent / "samples/ctf", "CtfFind/job003/"
SERIES_FILES = "rlnTomoTiltSeriesStarFile"


def keep_series(table, *absent):
    lines = Path(table).read_text().splitlines(keepends=True)
    Path(table).write_text("".join(line for line in lines if not any(name in line for name in absent)))


@pytest.mark.real
@pytest.mark.parametrize(("sample", "count"), [("spa", 8), ("tomo_layout", 3)])
def test_a_whole_ctffind_folder_is_read_from_inside_and_left_as_it_was(sample, count, monkeypatch):
    shutil.copytree(SAMPLES / sample, ".", dirs_exist_ok=True)
    for spectrum in Path(OUT).rglob("*_PS.mrc"):  # RELION links each input beside its results.
        Path(FITS, spectrum.relative_to(OUT)).symlink_to(spectrum.resolve())
    for path in (SAMPLES / "spa/gui_job").iterdir():
        shutil.copy(path, FITS)
    before = {path.resolve(): path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    with monkeypatch.context() as inside:
        inside.chdir(FITS)
        write_report(".", quiet=True)
    status, results = read_status(Path(FITS)), read_results(FITS)
    assert (status["job"], status["noun"], status["rows"]) == (FITS, "micrograph", count)
    assert sum(detail["is_fitted"] and bool(detail["profile"]) for detail in details(FITS)) == 1
    assert results.ctf_image.map(lambda path: Path(path).is_file()).sum() == 1 and not results.record.any()
    limit = results.defocus_angstrom.median()
    assert select(status["job"], "Select", max_defocus=round(limit + 1)).kept == (count + 1) // 2
    assert "rlnMicrographMovieName" not in read_tables("Select/rejected.star")["rejected"]
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.real
def test_a_spectrum_is_shown_although_its_micrograph_is_gone():
    shutil.copytree(SAMPLES / "spa/MotionCorr", "MotionCorr")
    write_report(OUT, movie_pages=False, quiet=True)
    assert [(bool(one["spectrum"]), one["micrograph"]) for one in details(OUT)] == [(True, None)] * 8


@pytest.mark.real
def test_relions_tilts_have_the_dose_that_their_pre_exposures_tell():
    shutil.copytree(REAL / "relion5_tomo/MotionCorr", "MotionCorr")
    keep_series(OUT + "corrected_tilt_series.star", "TS_43", "TS_45")
    assert set(read_results(OUT).dose_e_per_a2) == {3}


@pytest.mark.real
@pytest.mark.parametrize("table", [OUT + "corrected_tilt_series.star", FITS + "tilt_series_ctf.star"])
def test_a_selection_of_tilts_is_relions_own_table_less_some_rows(table):
    """What a tomography job needs of its input: its version, block names and paths from the project."""
    shutil.copytree(SAMPLES / "tomo_real", ".", dirs_exist_ok=True)
    keep_series(table, "TS_03", "TS_43", "TS_45", "TS_54")
    path = select(Path(table).parent, "Select/job004", max_tilt=45).table
    (ours,), (theirs,) = (read_tables(one)["global"].rows() for one in (path, table))
    assert ours == theirs | {SERIES_FILES: "Select/job004/tilt_series/TS_01.star"}
    kept, whole = (read_tables(row[SERIES_FILES])["TS_01"].rows() for row in (ours, theirs))
    assert kept == [row for row in whole if abs(float(row["rlnTomoNominalStageTiltAngle"])) < 45.1]
    assert len(kept) == 31 and all(
        "# version 50001" in Path(one).read_text() for one in (path, ours[SERIES_FILES])
    )
    assert list(starfile.read(ours[SERIES_FILES]).rlnMicrographName) == [
        row["rlnMicrographName"] for row in kept
    ]


def test_a_polishing_job_gives_true_paths_and_is_drawn_again_with_its_plots(monkeypatch):
    polishing.make_project(movies=2)
    assert main(polishing.words(*polishing.UNFITTED)) == 0
    before = read_status(Path(polishing.OUT))
    shutil.rmtree(Path(polishing.OUT, "report_files"))
    monkeypatch.chdir(polishing.OUT)
    write_report(".", quiet=True)
    status, results = read_status(Path()), read_results(".")
    assert all(status[name] == before[name] for name in ("plots", "measures", "rows")) and status["plots"]
    assert len(results) == 2 and all(Path(path).is_file() for path in [*results.record, *results.shiny_mrcs])
    assert all(detail["local_tracks_angstrom"] for detail in details(".")) and results.particles.all()
