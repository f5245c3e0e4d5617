"""Writes corrected tilt series as IMOD and AreTomo take them: stacks by angle, with angle and dose files."""

import itertools
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from relion_mc.acquisition.dose import tilt_doses
from relion_mc.acquisition.findings import is_same
from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.atomic import write_text
from relion_mc.formats.images import read_image
from relion_mc.formats.relion import labels
from relion_mc.formats.relion.record import MotionRecord, read_record
from relion_mc.formats.relion.star import Table, read_tables

HALVES = {labels.EVEN: "_EVN.mrc", labels.ODD: "_ODD.mrc"}
SAME_DOSE_TOLERANCE = 0.1


@dataclass(frozen=True)
class CorrectedSeries:
    """One series of a corrected_tilt_series.star. `table_path` names its table of tilts."""

    name: str
    table_path: str
    pixel_size_angstrom: float

    def tilts(self) -> Table:
        if not Path(self.table_path).exists():
            raise InputError(
                f"{self.table_path} does not exist in {Path.cwd()}; run this in the project folder"
            )
        tables = read_tables(self.table_path)
        if self.name not in tables:
            found = ", ".join(f"data_{block}" for block in tables) or "none"
            raise InputError(f"{self.table_path}: expected a table data_{self.name}, found {found}")
        return tables[self.name]


def read_corrected_series(path: str) -> list[CorrectedSeries]:
    listed = read_tables(path).get("global", Table())
    if labels.SERIES_PIXEL_SIZE not in listed:
        found = "tilt series that are not corrected yet" if len(listed) else "no tilt series"
        raise InputError(
            f"{path}: expected the corrected_tilt_series.star of a motion correction, found {found}"
        )
    names, pixels = listed[labels.SERIES_NAME], listed.numbers(labels.SERIES_PIXEL_SIZE)
    for row, name in enumerate(names):
        if "/" in name or names.index(name) != row:
            raise InputError(f"{listed.where(row)}: expected a name of its own with no slash, found {name}")
    return list(
        itertools.starmap(CorrectedSeries, zip(names, listed[labels.SERIES_FILE], pixels, strict=True))
    )


def write_stacks(
    series: CorrectedSeries, folder: Path, left_out: set[str], warn: Callable[[str], None]
) -> tuple[int, int]:
    """Write a series without some micrographs. Returns the number of tilts in its stack and in its table."""
    tilts = series.tilts()
    angles, pre_exposures = tilts.numbers(labels.STAGE_TILT), tilts.numbers(labels.PRE_EXPOSURE)
    kept = [row for row, name in enumerate(tilts[labels.MICROGRAPH]) if name not in left_out]
    rows = sorted(kept, key=angles.__getitem__)
    if not rows:
        raise InputError(f"{series.table_path}: none of its {len(tilts)} tilts is left")
    main = labels.UNWEIGHTED if labels.UNWEIGHTED in tilts else labels.MICROGRAPH
    records = _records(tilts)
    if main == labels.MICROGRAPH and any(map(_is_dose_weighted, records)):
        warn(f"the tilts of {series.name} are dose-weighted already; do not weight them again")
    stacks = {label: folder / (series.name + end) for label, end in {main: ".mrc", **HALVES}.items()}
    _check_not_inputs(stacks, tilts)
    for label, path in stacks.items():
        if label in tilts:
            mrc.write_stack(path, _images([tilts[label][row] for row in rows]), series.pixel_size_angstrom)
        else:
            path.unlink(missing_ok=True)  # The halves of an earlier run would not match this stack.
    doses = _own_doses(pre_exposures, records)
    if doses is None:
        warn(f"{series.table_path}: its pre-exposures do not tell the dose of a tilt, so 0 is written")
    own = doses or [0.0] * len(tilts)
    by_time = sorted(range(len(tilts)), key=pre_exposures.__getitem__)
    texts = {
        ".rawtlt": [f"{angles[row]:.2f}" for row in rows],
        "_TLT.txt": [f"{angles[row]:.2f} {by_time.index(row) + 1} {own[row]:.4f}" for row in rows],
        "_dose.txt": [f"{pre_exposures[row]:.4f} {own[row]:.4f}" for row in rows],
    }
    for ending, lines in texts.items():
        write_text(folder / (series.name + ending), "".join(line + "\n" for line in lines))
    return len(rows), len(tilts)


def _records(tilts: Table) -> list[MotionRecord]:
    """The motion record of each tilt; none if one cannot be read."""
    try:
        return list(map(read_record, tilts[labels.METADATA]))
    except InputError:
        return []


def _is_dose_weighted(record: MotionRecord) -> bool:
    """Only our own motion records tell."""
    return record.extra_blocks.get("mc_flags", {}).get("mc_dose_weighting") == "on"


def _own_doses(pre_exposures: list[float], records: list[MotionRecord]) -> list[float] | None:
    """The records' doses, unless the pre-exposures show that the job had a wrong one.

    The pre-exposures alone cannot tell a tilt with a higher dose from one that has a missing successor.
    """
    steps = tilt_doses(pre_exposures)
    recorded = [record.movie_shape[0] * record.dose_per_frame_e_per_a2 for record in records]
    if not (steps and recorded):
        return steps
    agree = is_same(statistics.median(steps), statistics.median(recorded), SAME_DOSE_TOLERANCE)
    return recorded if agree else steps


def _check_not_inputs(stacks: dict[str, Path], tilts: Table) -> None:
    """The acquisition program's own stack has the same name, and its mdoc lies beside it."""
    named = [name for label in (*stacks, labels.MOVIE) if label in tilts for name in tilts[label]]
    inputs = {Path(name).resolve() for name in named}
    for path in stacks.values():
        has_mdoc = path.with_suffix(".mdoc").exists() or Path(f"{path}.mdoc").exists()
        if path.exists() and (has_mdoc or path.resolve() in inputs):
            raise InputError(f"{path} is an input or the microscope's own stack; choose another --o")


def _images(paths: list[str]) -> Iterator[np.ndarray]:
    """AreTomo cannot read 16-bit floats."""
    return (read_image(path).astype(np.float32, copy=False) for path in paths)
