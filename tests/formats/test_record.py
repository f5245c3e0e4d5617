"""Motion records, MRC images and the way in which they are written."""

from dataclasses import fields, replace

import numpy as np
import pytest
import starfile

from relion_mc.errors import InputError
from relion_mc.formats.atomic import is_temporary, replacing, write_text
from relion_mc.formats.relion.record import (
    MotionRecord,
    Verdict,
    accumulated_motion,
    format_record,
    read_record,
)
from relion_mc.formats.relion.star_numbers import format_loop


def write_record(path, record):
    write_text(path, format_record(record))


def full_record(frames=6, nodes=(5, 4)):
    random = np.random.default_rng(0)
    return MotionRecord(
        movie_name="Movies/a b.eer",
        movie_shape=(frames + 3, 96, 128),
        pixel_size_angstrom=0.885,
        bin_factor=2,
        dose_per_frame_e_per_a2=1.277,
        pre_exposure_e_per_a2=0.5,
        voltage_kv=200,
        first_frame=2,
        gain_name="gain.mrc",
        defect_name="defects.txt",
        eer_grouping=32,
        eer_upsampling=-1,
        global_px=random.normal(0, 30, (frames, 2)).round(6),
        polynomial=np.arange(36).reshape(2, 18) * -2.5e-7,
        field_px=random.normal(0, 5, (frames, *nodes, 2)).round(4),
        hot_pixels=np.array([[20, 5], [0, 95]]),
        patch_shifts=np.array([[0, 21.5, 16, 0, 0], [1, 21.5, 16, -0.25, 0.000125]]),
        verdict=Verdict("local", 0.0123, True, 'it\'s "doubtful" here'),
        extra_blocks={"mc_settings": {"mcPatches": "5 5"}},
    )


@pytest.fixture
def path(tmp_path):
    write_record(tmp_path / "a.star", full_record())
    return tmp_path / "a.star"


def assert_same(found, expected):
    for field in fields(MotionRecord):
        value = getattr(expected, field.name)
        if isinstance(value, np.ndarray):
            np.testing.assert_allclose(getattr(found, field.name), value, rtol=1e-9, err_msg=field.name)
        else:
            assert getattr(found, field.name) == value


@pytest.mark.parametrize("record", [full_record(), full_record(40, (11, 11)), full_record(400, (4, 4))])
def test_a_record_and_its_summary_come_back(record, path):
    write_record(path, record)
    assert_same(read_record(path), record)


def test_the_least_record(path):
    record = MotionRecord(
        movie_name="a.tif", movie_shape=(1, 8, 8), pixel_size_angstrom=1, global_px=np.zeros((1, 2))
    )
    write_record(path, record)
    assert_same(read_record(path), record)
    assert accumulated_motion(record) == (0, 0, 0)


def test_the_blocks_as_another_reader_sees_them(path):
    write_record(path, replace(full_record(), verdict=None))
    blocks = starfile.read(path)
    assert list(blocks)[:5] == ["general", "global_shift", "local_motion_model", "hot_pixels", "local_shift"]
    assert "rlnEERUpsampling" not in blocks["general"] and blocks["general"]["rlnMotionModelVersion"] == 1
    assert blocks["global_shift"]["rlnMicrographShiftY"].iloc[[0, -2, -1]].tolist() == [-9999] * 3
    assert blocks["local_motion_model"]["rlnMotionModelCoeff"][1] == pytest.approx(-2.5e-7)
    assert blocks["local_shift"]["rlnMicrographFrameNumber"].tolist() == [2, 3]


@pytest.mark.parametrize("read", [read_record])
def test_a_cut_record_is_noticed(read, path):
    write_record(path, full_record(12, (8, 8)))
    data = path.read_bytes()
    line_ends = [index + 1 for index, byte in enumerate(data[:-1]) if byte == ord("\n")]
    for length in [0, 5, len(data) - 1, *line_ends[:130], *line_ends[-30:]]:
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match=r"a\.star"):
            read(path)


@pytest.mark.parametrize("label", ["mcFieldVersion", "mcRecordVersion"])
def test_a_newer_version_is_named(label, path):
    path.write_text(path.read_text().replace(f"{label:<35} 1", f"{label} 2"))
    with pytest.raises(InputError, match=f"expected {label} 1 or older, found 2; upgrade"):
        read_record(path)


def test_motion_that_is_not_finite_is_never_recorded(path):
    with pytest.raises(InputError, match="finite motion"):
        write_record(path, replace(full_record(), global_px=np.full((6, 2), np.nan)))


@pytest.mark.parametrize(
    ("first_frame", "pre_exposure", "dose", "early_steps"),
    [(1, 0, 1, 3), (2, 0, 1, 2), (1, 6, 1, 0), (1, 0, 0, 5)],
)
def test_early_and_late_motion(first_frame, pre_exposure, dose, early_steps):
    record = replace(
        full_record(),
        global_px=np.arange(6)[:, None] * np.array([3.0, -4.0]),
        first_frame=first_frame,
        pre_exposure_e_per_a2=pre_exposure,
        dose_per_frame_e_per_a2=dose,
    )
    assert accumulated_motion(record, 4) == (25, 5 * early_steps, 25 - 5 * early_steps)


@pytest.mark.parametrize("decimals", [0, 1, 4, 6])
def test_numbers_are_formatted_as_python_does(decimals):
    random = np.random.default_rng(decimals)
    values = random.normal(size=500) * 10.0 ** random.integers(-8, 8, 500)
    words = format_loop("a", ("b",), (values, decimals)).partition("#1")[2].split()
    assert words == [f"{value:z.{decimals}f}" for value in values]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path):
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        assert sorted(map(is_temporary, path.parent.iterdir())) == [False, True]
        raise KeyboardInterrupt
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before
    with pytest.raises(FileNotFoundError, match=r"absent/b\.star"):
        write_record(path.parent / "absent" / "b.star", full_record())
