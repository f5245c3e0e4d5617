"""The benchmark of the hard scenes runs, on a tiny one."""

import json

from benchmarks import scenes
from tests.detector.detectors import STALE, workload


def test_a_scene_is_scored_alone_and_in_a_collection(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(scenes.scenes.SCENES, "stale", workload(STALE))
    flags = ["--seeds", "1", "--collection", "4", "--relion", "", "--device", "cpu", "--j", "1"]
    assert scenes.main(["stale", *flags, "--work", str(tmp_path), "--json", str(tmp_path / "rows")]) == 0
    _, alone, learned = map(json.loads, (tmp_path / "rows").read_text().splitlines())
    assert learned["error_angstrom"] < alone["error_angstrom"] < 1 and learned["kept"] > 0.9
    assert f"| `stale` | {alone['error_angstrom']:.2f} |" in capsys.readouterr().out
