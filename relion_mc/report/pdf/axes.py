"""A plot's frame, grid and labels, and the mapping from values to the page."""

import math
from dataclasses import dataclass

import numpy as np

from relion_mc.report.pdf.sheet import GREY, PALE, Box, Sheet

TICK_SIZE = 6.5
POINTS_PER_TICK = 24
# A plot reaches this many interquartile ranges from the quartiles: one wild movie must not flatten the rest.
SHOWN_QUARTILE_RANGES = 5
Range = tuple[float, float]


@dataclass(frozen=True)
class Axes:
    """A box whose left and right edges stand for `x_range`, and its bottom and top for `y_range`."""

    box: Box
    x_range: Range
    y_range: Range

    def place(self, x: np.ndarray | float, y: np.ndarray | float) -> np.ndarray:
        """Positions on the page: the shape of `x` and `y`, plus an axis (x, y)."""
        (left, right), (bottom, top) = self.x_range, self.y_range
        page_x = self.box.x + (x - left) * (self.box.width / (right - left))
        page_y = self.box.y + (y - bottom) * (self.box.height / (top - bottom))
        return np.stack(np.broadcast_arrays(page_x, page_y), axis=-1)

    def draw(self, sheet: Sheet, title: str = "", x_label: str = "", whole_x: bool = False) -> None:
        """Draw all but the data. The title above the plot says what its y axis shows."""
        box = self.box
        x_ticks = _ticks(self.x_range, box.width / POINTS_PER_TICK / 1.2, whole_x)
        y_ticks = _ticks(self.y_range, box.height / POINTS_PER_TICK * 1.2, False)
        upright = self.place(x_ticks[:, None], np.array(self.y_range))
        level = self.place(np.array(self.x_range), y_ticks[:, None])
        sheet.lines(np.concatenate([upright, level]), PALE, 0.4)
        sheet.frame(box)
        for value, x in zip(x_ticks.tolist(), upright[:, 0, 0].tolist(), strict=True):
            sheet.text(x, box.y - 8, f"{value:,g}", TICK_SIZE, GREY, align="centre")
        for value, y in zip(y_ticks.tolist(), level[:, 0, 1].tolist(), strict=True):
            sheet.text(box.x - 2, y - 2, f"{value:,g}", TICK_SIZE, GREY, align="right")
        if title:
            sheet.text(box.x, box.top + 5, title, 8.5, bold=True)
        if x_label:
            sheet.text(box.x + box.width / 2, box.y - 18, x_label, 7, GREY, align="centre")


def round_up(value: float) -> float:
    """The least number of the series ..., 0.5, 1, 2, 5, 10, ... that is at least `value`."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= value * (1 - 1e-9))


def from_zero(values: np.ndarray) -> Range:
    """A range that holds zero and the values, with some room above."""
    highest = float(values.max(initial=0))
    return float(values.min(initial=0)), 1.08 * highest if highest >= 1e-6 else 1.0


def without_outliers(values: np.ndarray, trusted: np.ndarray) -> Range:
    """A range that holds the values but those far from the trusted ones, with some room on both sides."""
    lower, median, upper = np.percentile(trusted, [25, 50, 75]).tolist()
    reach, untrusted_reach = SHOWN_QUARTILE_RANGES * (upper - lower), abs(median) / 2
    low = float(min(max(trusted.min(), lower - reach), max(values.min(), lower - untrusted_reach)))
    high = float(max(min(trusted.max(), upper + reach), min(values.max(), upper + untrusted_reach)))
    margin = max(0.1 * (high - low), 0.02 * abs(median), 1e-3)
    return low - margin if low < 0 else max(low - margin, 0), high + margin


def _ticks(limits: Range, most: float, whole: bool) -> np.ndarray:
    low, high = sorted(limits)
    step = max(round_up((high - low) / most), 1 if whole else 0)
    return np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
