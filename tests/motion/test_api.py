"""The Python interface, and the examples in its page of the docs."""

import re
import shutil

import numpy as np
import pytest

import relion_mc
from tests.motion.scenes import correct, steady, texture_movie
from tests.support import ROOT


def test_the_examples_in_the_docs_run(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data/sample/Movies", tmp_path / "Movies")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(example, names)
    assert names["summary"].finished == 2
    np.testing.assert_allclose(names["stored"].shifts_px(names["places"]), names["shifts"], atol=1e-3)


def test_every_public_name_loads():
    assert all(getattr(relion_mc, name) for name in relion_mc.__all__)
    with pytest.raises(AttributeError):
        relion_mc.missing  # noqa: B018


@pytest.mark.parametrize(
    "convert", [lambda a: a.astype(np.int64), lambda a: a.astype(">f8"), np.asfortranarray]
)
def test_any_array_gives_the_same_sum_and_is_left_alone(convert):
    frames, _ = texture_movie(steady(3, 1, 1), (64, 80))
    frames[:, 9, 9] = 255
    given = convert(frames)
    found, expected = correct(given), correct(frames)
    assert len(found.hot_pixels) == 1
    np.testing.assert_array_equal(given, frames)
    np.testing.assert_allclose(found.micrograph.data, expected.micrograph.data, rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"frames": np.zeros((40, 40))}, r"shape \(frame, y, x\)"),
        (
            {"frames": np.zeros((2, 40, 40)), "gain": np.ones((40, 41))},
            r"gain: .*\(40, 40\), found \(40, 41\)",
        ),
        ({"frames": np.zeros((2, 40, 40)), "spectrum_group_frames": 1}, "at most 30"),
        ({"frames": np.zeros((2, 40, 40)), "bin_factor": 0.5}, "1 or more"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(relion_mc.InputError, match=message):
        correct(**arguments)
