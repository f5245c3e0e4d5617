"""The examples in docs/python.md run, and give what the page says."""

import re
import shutil

import numpy as np

import relion_mc
from tests.support import ROOT

PAGE = (ROOT / "docs/python.md").read_text()


def test_the_examples_in_the_docs_run(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data/sample/Movies", tmp_path / "Movies")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.S):
        exec(example, names)
    assert names["summary"].finished == len(names["steady"]) == 2
    np.testing.assert_allclose(names["stored"].shifts_px(names["places"]), names["shifts"], atol=1e-3)
    np.testing.assert_allclose(names["results"].score, names["scores"], rtol=1e-4)
    assert len(relion_mc.read_tables("steady.star")["micrographs"]) == 2
    again = relion_mc.apply_motion(names["frames"], names["results"].record[0], gain=names["gain"])
    np.testing.assert_allclose(again, names["aligned"], atol=0.1)


def test_the_page_names_everything_public():
    assert [name for name in relion_mc.__all__ if name not in PAGE] == ["__version__"]
