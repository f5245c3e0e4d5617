"""The columns in which RELION's joint tables name a movie's results."""

from collections.abc import Sequence

from relion_mc.formats.relion import labels
from relion_mc.formats.relion.star import format_value
from relion_mc.job.outcome import Finished
from relion_mc.job.outputs import naming
from relion_mc.job.settings import JobSettings

IMAGE_LABELS = {
    "unweighted": labels.UNWEIGHTED,
    "spectrum": labels.POWER_SPECTRUM,
    "even": labels.EVEN,
    "odd": labels.ODD,
    "micrograph": labels.MICROGRAPH,
}
MOTION_LABELS = (labels.MOTION_TOTAL, labels.MOTION_EARLY, labels.MOTION_LATE)
RESULT_LABELS = (*IMAGE_LABELS.values(), labels.METADATA, *MOTION_LABELS)


def result_columns(
    job: JobSettings, movies: Sequence[Finished], groups: Sequence[int] | None = None
) -> dict[str, list[str]]:
    """The columns in RELION's order. Only tilt series, which have no `groups`, list the half sums."""
    roots = [naming.output_root(job.output_dir, finished.movie) for finished in movies]
    images = set(naming.requested_images(job.correction)) - (set() if groups is None else {"even", "odd"})
    suffixes = {
        label: naming.IMAGE_SUFFIXES[image] for image, label in IMAGE_LABELS.items() if image in images
    }
    suffixes[labels.METADATA] = naming.RECORD_SUFFIX
    columns = {label: [root + suffix for root in roots] for label, suffix in suffixes.items()}
    if groups is not None:
        columns[labels.GROUP] = list(map(str, groups))
    for index, label in enumerate(MOTION_LABELS):
        columns[label] = [format_value(finished.motion_px[index]) for finished in movies]
    return columns
