"""Turns doses that were measured behind the specimen into the dose that a job is to use.

The dose on the camera falls where the ice is thick, while the specimen's does not. So all exposures of one
length get the same dose: the median of those that were measured when the first of them were imported.
"""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from relion_mc.acquisition.findings import fill_gaps, is_same
from relion_mc.acquisition.table import AcquisitionRow

SAME_EXPOSURE_TOLERANCE = 0.02
# The first exposures may have hit a grid bar. Their median gives way to one that is this much higher.
REVISION_FACTOR = 1.25


def with_doses(
    new: Sequence[AcquisitionRow], old: Iterable[AcquisitionRow], warn: Callable[[str], None]
) -> list[AcquisitionRow]:
    """The new rows, each with a dose if any row has one. A row with no metadata gets that before it."""
    measured: dict[float, list[float]] = defaultdict(list)
    settled: dict[float, float] = {}
    last = None

    def length_of(row: AcquisitionRow) -> float:
        own = row.exposure_s or 0
        return next((known for known in measured if is_same(known, own, SAME_EXPOSURE_TOLERANCE)), own)

    for row in old:
        last = row.dose_e_per_a2 or last
        if row.camera_dose_e_per_a2 and row.dose_e_per_a2:
            measured[length_of(row)].append(row.camera_dose_e_per_a2)
            settled[length_of(row)] = row.dose_e_per_a2
    for row in new:
        if row.camera_dose_e_per_a2:
            measured[length_of(row)].append(row.camera_dose_e_per_a2)
    for length, values in measured.items():
        median = statistics.median(values)
        if median > REVISION_FACTOR * (earlier := settled.setdefault(length, median)):
            settled[length] = median
            warn(
                f"the first movies got a dose of {earlier:.4g} e/A^2, but later ones show {median:.4g}, "
                "which new movies get. To give all of them one dose, use --total_dose"
            )
    doses = [settled[length_of(row)] if row.camera_dose_e_per_a2 else row.dose_e_per_a2 for row in new]
    first = last or next(filter(None, doses), None)
    if first is None:
        return list(new)
    return [replace(row, dose_e_per_a2=dose) for row, dose in zip(new, fill_gaps(doses, first), strict=True)]
