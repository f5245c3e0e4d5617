"""The figures by which movies are plotted and chosen. The page, the PDF and the flags follow this list."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from relion_mc.formats.summary import MovieSummary

Side = Literal["min", "max"]


@dataclass(frozen=True)
class Measure:
    """One figure of a movie.

    Attributes:
        key: Its name in flags: `--max_motion` limits "motion".
        label: Its name in text.
        unit: Its unit, if it has one.
        read: Takes it from a summary; NaN where it is not known.
        sides: The sides on which a selection may limit it.
        is_main: It is plotted without being asked for.
    """

    key: str
    label: str
    unit: str
    read: Callable[[MovieSummary], float]
    sides: tuple[Side, ...]
    is_main: bool = True

    def of(self, summary: MovieSummary) -> float:
        """The figure to six digits. The page and `select` compare this same number, so they agree."""
        value = self.read(summary)
        return float(f"{value:.6g}") if math.isfinite(value) else math.nan

    @property
    def title(self) -> str:
        unit = f" ({self.unit})" if self.unit else ""
        return self.label[0].upper() + self.label[1:] + unit


def _of_fit(name: str) -> Callable[[MovieSummary], float]:
    return lambda summary: getattr(summary.ctf, name) if summary.ctf else math.nan


_ALL = (
    Measure("motion", "motion", "Å", lambda summary: summary.motion_angstrom, ("max",)),
    Measure("defocus", "defocus", "Å", _of_fit("defocus_angstrom"), ("min", "max")),
    Measure("astigmatism", "astigmatism", "Å", _of_fit("astigmatism_angstrom"), ("max",)),
    Measure("ctf_resolution", "fit resolution", "Å", _of_fit("resolution_angstrom"), ("max",)),
    Measure("counts", "counts", "", lambda summary: summary.mean_counts, ("min", "max")),
    Measure("ice_ring", "ice ring", "", lambda summary: summary.ice_ring, ("max",)),
    Measure("score", "score", "", lambda summary: summary.score, ("min",)),
    Measure("usable_fraction", "usable fraction", "", lambda s: s.usable_fraction, ("min",), False),
    Measure("motion_error", "motion error", "Å", lambda s: s.motion_error_angstrom, ("max",), False),
    Measure("ctf_merit", "figure of merit", "", _of_fit("figure_of_merit"), ("min",), False),
    Measure("ice_ring_density", "ice ring density", "", _of_fit("ice_ring_density"), ("max",), False),
    Measure("phase_shift", "phase shift", "°", _of_fit("phase_shift_deg"), ("min", "max"), False),
)
MEASURES = {measure.key: measure for measure in _ALL}


def flag_reason(summary: MovieSummary) -> str:
    """Why the micrograph or its CTF fit is doubtful. A simpler motion model alone is no such reason."""
    reasons = []
    if summary.flagged:
        reasons.append(summary.reason or "flagged")
    if summary.ctf and summary.ctf.reason and summary.ctf.reason not in "".join(reasons):
        reasons.append(f"CTF fit: {summary.ctf.reason}")
    return "; ".join(reasons)


def format_figure(value: float) -> str:
    """Three digits, or all the whole ones."""
    if not math.isfinite(value):
        return "-"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:#.3g}"
