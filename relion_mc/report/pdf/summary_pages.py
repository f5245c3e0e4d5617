"""The PDF report's summary: counts, plots over the whole job, and the movies that need a look."""

from collections.abc import Sequence

import numpy as np

from relion_mc.report.pdf.axes import Axes, from_zero
from relion_mc.report.pdf.contents import Contents, MovieDetail, MovieRow
from relion_mc.report.pdf.sheet import (
    BLACK,
    BLUE,
    BOTTOM,
    GREY,
    LEFT,
    ORANGE,
    PALE_BLUE,
    RED,
    TOP,
    WIDTH,
    Box,
    Colour,
    Sheet,
)
from relion_mc.report.pdf.shown_movies import doubtful_movies

LINE = 11.0
PLOT_HEIGHT, PLOT_SPACING, TICK_ROOM = 84.0, 128.0, 26.0
MAX_LISTED = 200
MAX_LISTED_BEFORE_PLOTS = 10
MAX_DOTS = 2000
COLLECTION_BINS, DOSE_BINS, HISTOGRAM_BINS = 200, 50, 30


def draw_summary(sheet: Sheet, contents: Contents, sample: Sequence[MovieDetail], statement: str) -> None:
    """Draw the summary. Motion against dose comes from `sample`; `statement` says which movies follow."""
    flow, rows = _Flow(sheet), contents.rows
    doubtful = [rows[index] for index in doubtful_movies(rows)]
    flagged = [(row.name, row.reason) for row in doubtful if row.flagged]
    simpler = [(row.name, row.reason) for row in doubtful if not row.flagged]
    lists = [
        ("Failed: no micrograph was written", contents.failures, RED, "failed_movies.star"),
        ("Flagged: the micrograph is doubtful", flagged, RED, "quality.star"),
        ("Corrected with a simpler model than was asked for", simpler, ORANGE, "quality.star"),
    ]
    counts = [
        ("corrected", len(rows), BLACK),
        ("of them flagged", len(flagged), RED),
        ("with a simpler model", len(simpler), ORANGE),
        ("failed", len(contents.failures), RED),
    ]
    _draw_heading(flow, contents, counts, statement)
    lists_are_long = len(doubtful) + len(contents.failures) > MAX_LISTED_BEFORE_PLOTS
    if lists_are_long:
        _draw_plots(flow, rows, sample)
    for heading, entries, colour, table in lists:
        _draw_list(flow, heading, entries, colour, table)
    if not lists_are_long:
        _draw_plots(flow, rows, sample)


class _Flow:
    """Hands out room from the top of a page down, and turns the page when it is full."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self._y = sheet, TOP
        sheet.new_page()
        sheet.bookmark("Summary", TOP)

    def take(self, height: float) -> float:
        """The lower edge of the next `height` points."""
        if self._y - height < BOTTOM:
            self.sheet.new_page()
            self._y = TOP
        self._y -= height
        return self._y

    def plots(self, count: int) -> list[Box]:
        y, pitch = self.take(PLOT_SPACING) + 20, (WIDTH + 10) / count
        return [
            Box(LEFT + TICK_ROOM + i * pitch, y, pitch - TICK_ROOM - 10, PLOT_HEIGHT) for i in range(count)
        ]


def _draw_heading(
    flow: _Flow, contents: Contents, counts: Sequence[tuple[str, int, Colour]], statement: str
) -> None:
    sheet = flow.sheet
    sheet.text(LEFT, flow.take(14), f"Motion correction: {contents.title}", 15, bold=True, max_width=WIDTH)
    y = flow.take(46) + 4
    for column, (label, count, colour) in enumerate(counts):
        x = LEFT + column * WIDTH / len(counts)
        sheet.text(x, y + 12, f"{count:,}", 20, colour if count else GREY, bold=True)
        sheet.text(x, y, label, 9, GREY)
    flow.take(4)
    for name, value in contents.facts:
        y = flow.take(LINE)
        sheet.text(LEFT, y, name, 8, GREY, max_width=WIDTH / 4 - 6)
        sheet.text(LEFT + WIDTH / 4, y, value, 8, max_width=WIDTH * 3 / 4)
    sheet.text(LEFT, flow.take(LINE + 3), statement, 8, GREY, max_width=WIDTH)


def _draw_list(
    flow: _Flow, heading: str, entries: Sequence[tuple[str, str]], colour: Colour, table: str
) -> None:
    if not entries:
        return
    sheet = flow.sheet
    sheet.text(LEFT, flow.take(LINE + 8), f"{heading} ({len(entries):,})", 9, colour, bold=True)
    for name, reason in entries[:MAX_LISTED]:
        y = flow.take(LINE)
        sheet.text(LEFT, y, name, 7.5, max_width=0.39 * WIDTH)
        sheet.text(LEFT + 0.4 * WIDTH, y, reason.removeprefix(f"{name}: "), 7.5, GREY, max_width=0.6 * WIDTH)
    if len(entries) > MAX_LISTED:
        sheet.text(LEFT, flow.take(LINE), f"and {len(entries) - MAX_LISTED:,} more: see {table}", 7.5)


def _draw_plots(flow: _Flow, rows: Sequence[MovieRow], sample: Sequence[MovieDetail]) -> None:
    if not rows:
        return
    sheet = flow.sheet
    total, early, late, score, flagged = np.array(
        [(row.total_px, row.early_px, row.late_px, row.score, row.flagged) for row in rows], float
    ).T
    _draw_collection(sheet, flow.plots(1)[0], total, flagged > 0, "Total motion (px) over the collection")
    has_scores = np.isfinite(score).any()
    if has_scores:
        _draw_collection(sheet, flow.plots(1)[0], score, flagged > 0, "Quality score (higher is better)")
    _draw_dose(sheet, flow.plots(1)[0], sample)
    histograms = [
        ("total motion", total, " px"),
        ("early motion", early, " px"),
        ("late motion", late, " px"),
    ]
    if has_scores:
        histograms.append(("score", score, ""))
    for box, (name, values, unit) in zip(flow.plots(len(histograms)), histograms, strict=True):
        _draw_histogram(sheet, box, values[np.isfinite(values)], name, unit)


def _draw_collection(sheet: Sheet, box: Box, values: np.ndarray, flagged: np.ndarray, title: str) -> None:
    axes = Axes(box, (0.5, len(values) + 0.5), from_zero(values, without_outliers=True))
    numbers, known = np.arange(1, len(values) + 1), np.isfinite(values)
    points = axes.place(numbers, values.clip(*axes.y_range))
    is_large, is_beyond = len(values) > MAX_DOTS, values > axes.y_range[1]
    notes = [
        ("movie, in the order of the list", True),
        ("median, with the 5th to 95th percentiles", is_large),
        ("flagged movies in red", flagged.any()),
        ("higher values lie on the top edge", is_beyond.any()),
    ]
    axes.draw(sheet, title, "; ".join(note for note, applies in notes if applies), whole_x=True)
    diameter = 3.5 if len(values) <= 200 else 1.8
    if is_large:
        _draw_band(sheet, axes, *_binned(numbers[known], values[known], COLLECTION_BINS, 5))
    for chosen, colour in ((is_beyond if is_large else known, BLUE), (flagged, RED)):
        sheet.dots(points[chosen][:: 1 + int(chosen.sum()) // (MAX_DOTS + 1)], colour, diameter)


def _draw_dose(sheet: Sheet, box: Box, sample: Sequence[MovieDetail]) -> None:
    doses, steps = [np.zeros(0)], [np.zeros(0)]
    for detail in sample:
        step_px = np.hypot(*np.diff(detail.motion.global_px, axis=0).T)
        steps.append(step_px * detail.pixel_size_angstrom)
        doses.append(
            detail.prior_dose_e_per_a2 + detail.dose_per_frame_e_per_a2 * (1 + np.arange(len(step_px)))
        )
    dose, step = np.concatenate(doses), np.concatenate(steps)
    known = np.isfinite(dose + step)
    centres, spread = _binned(dose[known], step[known], DOSE_BINS, 25)
    axes = Axes(box, from_zero(centres), from_zero(spread.ravel()))
    movies = f"{len(sample)} unflagged movie{'s' * (len(sample) != 1)}"
    note = f"accumulated dose (e/Å²); median and quartiles of {movies}"
    axes.draw(sheet, "Whole-frame motion from one frame to the next (Å) against dose", note)
    _draw_band(sheet, axes, centres, spread)
    sheet.dots(axes.place(centres, spread[1]), BLUE, 3)


def _binned(x: np.ndarray, y: np.ndarray, bins: int, tail_percent: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean x in each filled bin, and the (low, median, high; bin) percentiles of y there."""
    if not len(x):
        return x, np.zeros((3, 0))
    number = np.minimum((x - x.min()) * (bins / (np.ptp(x) or 1)), bins - 1).astype(int)
    order = np.lexsort((y, number))
    _, starts, counts = np.unique(number[order], return_index=True, return_counts=True)
    places = starts + np.array([[tail_percent], [50], [100 - tail_percent]]) / 100 * (counts - 1)
    return np.add.reduceat(x[order], starts) / counts, np.interp(places, np.arange(len(y)), y[order])


def _draw_band(sheet: Sheet, axes: Axes, centres: np.ndarray, spread: np.ndarray) -> None:
    low, median, high = axes.place(centres, spread.clip(*axes.y_range))
    sheet.polygons(np.concatenate([low, high[::-1]])[None], PALE_BLUE)
    sheet.lines(median[None], BLUE, 1)


def _draw_histogram(sheet: Sheet, box: Box, values: np.ndarray, name: str, unit: str) -> None:
    limits = from_zero(values, without_outliers=True)
    bins = min(HISTOGRAM_BINS, max(len(values) // 2, 10))
    counts, edges = np.histogram(values.clip(*limits), bins, limits)
    axes = Axes(box, limits, (0, max(1.08 * counts.max(), 3.2)))
    note = f"median {np.median(values):.3g}, highest {values.max():.3g}{unit}" if len(values) else ""
    axes.draw(sheet, f"Movies by {name}", note)
    corners_x = np.stack([edges[:-1], edges[:-1], edges[1:], edges[1:]], axis=1)
    sheet.polygons(axes.place(corners_x, counts[:, None] * np.array([0, 1, 1, 0]))[counts > 0], BLUE)
