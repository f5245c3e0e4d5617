"""The columns in which RELION's joint tables name a movie's results."""

from collections.abc import Sequence

from relion_mc.formats.star import format_value
from relion_mc.job import naming
from relion_mc.job.listing import GROUP
from relion_mc.job.outcome import Finished
from relion_mc.job.settings import JobSettings

IMAGE_LABELS = {
    "unweighted": "rlnMicrographNameNoDW",
    "spectrum": "rlnCtfPowerSpectrum",
    "even": "rlnMicrographNameEven",
    "odd": "rlnMicrographNameOdd",
    "micrograph": "rlnMicrographName",
}
METADATA = "rlnMicrographMetadata"
MOTION_LABELS = ("rlnAccumMotionTotal", "rlnAccumMotionEarly", "rlnAccumMotionLate")
RESULT_LABELS = (*IMAGE_LABELS.values(), METADATA, *MOTION_LABELS)


def result_columns(
    job: JobSettings, movies: Sequence[Finished], groups: Sequence[int] | None = None
) -> dict[str, list[str]]:
    """The columns in RELION's order. Only tilt series, which have no `groups`, list the half sums."""
    roots = [naming.output_root(job.output_dir, finished.movie) for finished in movies]
    images = set(naming.requested_images(job.correction)) - (set() if groups is None else {"even", "odd"})
    suffixes = {
        label: naming.IMAGE_SUFFIXES[image] for image, label in IMAGE_LABELS.items() if image in images
    }
    suffixes[METADATA] = naming.RECORD_SUFFIX
    columns = {label: [root + suffix for root in roots] for label, suffix in suffixes.items()}
    if groups is not None:
        columns[GROUP] = list(map(str, groups))
    for index, label in enumerate(MOTION_LABELS):
        columns[label] = [format_value(finished.motion_px[index]) for finished in movies]
    return columns
