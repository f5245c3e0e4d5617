"""The examples in docs/python.md run."""

import re
import shutil

import numpy as np

from tests.support import ROOT


def test_the_examples_in_the_docs_run(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data/sample/Movies", tmp_path / "Movies")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(example, names)
    assert names["summary"].finished == 2
    np.testing.assert_allclose(names["stored"].shifts_px(names["places"]), names["shifts"], atol=1e-3)
