"""The movies of a job, as its input lists them."""

from dataclasses import dataclass, field

from relion_mc.formats.relion.star import Table
from relion_mc.job.outcome import Entry, Failed


@dataclass(frozen=True, eq=False)
class Series:
    """One tilt series: its row of the global table, and its own table of tilts."""

    name: str
    row: dict[str, str]
    tilts: Table


@dataclass(frozen=True, eq=False)
class Listing:
    """All that the input says.

    Attributes:
        entries: The movies, in input order.
        optics: A row for each optics group or tilt series, numbered from 1, with pixel size and voltage.
        tables: The STAR files that the input consists of.
        series: The tilt series, in the order of `optics`; None outside tomography.
        missing: Inputs that name no movie: tilt series whose table cannot be read, and wildcards.
        assumes_optics: The input gives no spherical aberration, so the optics table holds a default.
        warnings: Where the input overrules a flag.
    """

    entries: list[Entry]
    optics: Table
    tables: tuple[str, ...] = ()
    series: list[Series] | None = None
    missing: list[Failed] = field(default_factory=list)
    assumes_optics: bool = False
    warnings: tuple[str, ...] = ()
