"""Draw the results of `benchmarks.accuracy` for one workload: python -m benchmarks.picture RESULTS PICTURE"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from benchmarks.accuracy import best_setting

STYLES = {
    "relion_mc": ("relion_mc", "#0072b2"),
    "relion": ("RELION", "#d55e00"),
    "motioncor3": ("MotionCor3", "#009e73"),
    "plain": ("no correction", "#777777"),
}
TICKS_ANGSTROM = (15, 8, 5, 4, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--workload", default="tilted")
    options = parser.parse_args()
    rows = map(json.loads, options.results.read_text().splitlines())
    latest = {row["case"]: row for row in rows if row.get("workload") == options.workload}
    if not latest:
        parser.error(f"{options.results} has no results for {options.workload}")
    by_program = {name: best_setting(list(latest.values()), options.workload, name) for name in STYLES}
    by_program = {name: rows for name, rows in by_program.items() if rows}
    maps = {
        name: np.sqrt(np.mean(np.square([row["error_map_angstrom"] for row in rows]), axis=0)).reshape(9, 9)
        for name, rows in by_program.items()
        if "error_map_angstrom" in rows[0]
    }
    figure, axes = plt.subplots(
        1,
        1 + len(maps),
        figsize=(11, 3.6),
        width_ratios=[1.6] + [1] * len(maps),
        layout="constrained",
        squeeze=False,
    )
    _draw_curves(axes[0, 0], by_program)
    for panel, (name, errors) in zip(axes[0, 1:], maps.items(), strict=True):
        image = panel.imshow(errors, vmin=0, vmax=np.max(list(maps.values())), origin="lower", cmap="magma")
        panel.set(title=f"Motion error, {STYLES[name][0]}", xticks=[], yticks=[], xlabel="place in the image")
    if maps:
        figure.colorbar(image, ax=axes[0, 1:], label="RMS over frames (Å)", shrink=0.8)
    seeds = ", ".join(map(str, sorted({row["seed"] for row in latest.values()})))
    figure.suptitle(f"Simulated workload '{options.workload}', seeds {seeds}")
    figure.savefig(options.picture, dpi=100)


def _draw_curves(panel: plt.Axes, by_program: dict[str, list[dict]]) -> None:
    for name, rows in by_program.items():
        frequency = [1 / float(spacing) for spacing in rows[0]["curve"]]
        kept = np.mean([list(row["curve"].values()) for row in rows], axis=0)
        panel.plot(frequency, kept, "o-", markersize=3, label=STYLES[name][0], color=STYLES[name][1])
    panel.set_xticks([1 / tick for tick in TICKS_ANGSTROM], map(str, TICKS_ANGSTROM))
    panel.set(title="Signal kept (1 is ideal)", xlabel="resolution (Å)", ylim=(0, 1.05))
    panel.legend(frameon=False)


if __name__ == "__main__":
    main()
