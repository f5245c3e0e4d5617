"""The benchmarks run, on tiny movies."""

import json
from dataclasses import replace

import pytest

from benchmarks import accuracy, speed, timers
from relion_mc.simulate.workloads import WORKLOADS


def rows(path):
    return {row["case"]: row for row in map(json.loads, path.read_text().splitlines())}


def common_flags(folder):
    return ["--work", str(folder), "--json", str(folder / "results.jsonl"), "--device", "cpu"]


def test_speed_goes_on_after_a_failing_case(tmp_path):
    tiny = "--simulate=--width 192 --height 160 --frames 4"
    cases = ["tutorial_motioncor3_x1:1", "tutorial_timers:2"]
    assert speed.main([*cases, tiny, "--no_warm_up", "--motioncor3", "false", *common_flags(tmp_path)]) == 1
    results = rows(tmp_path / "results.jsonl")
    assert "status 1" in results["tutorial_motioncor3_x1"]["failed"]
    assert results["tutorial_timers"]["same_bytes"]


def test_timers_are_compared_in_pairs_of_blocks(tmp_path):
    assert timers.main(["--workload", "", "--pairs", "2", *common_flags(tmp_path)]) == 0
    row = rows(tmp_path / "results.jsonl")["timers"]
    assert (row["movies"], len(row["extra_ms"])) == (70, 2)


@pytest.mark.relion
def test_accuracy_scores_each_program(tmp_path, monkeypatch, capsys):
    tiny = replace(WORKLOADS["small"], width=384, height=320, frames=6, signal=30)
    monkeypatch.setitem(WORKLOADS, "small", tiny)
    programs = ["--programs", "relion_mc", "relion", "plain"]
    assert accuracy.main(["small", "--seeds", "1", *programs, *common_flags(tmp_path)]) == 0
    results = rows(tmp_path / "results.jsonl")
    names = ("relion_mc", "relion --bfactor 150", "plain")
    ours, relion, plain = (results[f"small 1 {name}"]["kept_4-3"] for name in names)
    best = max(row["kept_4-3"] for row in results.values() if row.get("program") == "relion")
    assert plain < 0.5 < min(ours, relion)
    assert results["small 1 realism"]["spectrum_excess"] > 0
    table = capsys.readouterr().out
    assert f"| `small` | {ours:.3f} (" in table and f"A) | {best:.3f} (" in table
