"""The flags that shape a movie's results: kept in its record, and compared when a job is continued."""

import functools
import json
from collections import Counter
from collections.abc import Iterable

from relion_mc.formats.relion.record import MotionRecord
from relion_mc.job.outcome import Entry, Finished
from relion_mc.job.settings import JobSettings

BLOCK, LABEL_PREFIX = "mc_flags", "mc_"


def own_labels(job: JobSettings) -> dict[str, str]:
    """The block of a record for those flags that RELION's own blocks do not show."""
    settings = job.correction
    flags = {
        "last_frame_sum": job.last_frame or -1,
        "gainref": job.gain_path,
        "gain_rot": job.gain_rot,
        "gain_flip": job.gain_flip,
        "defect_file": job.defect_path,
        "skip_defect": not settings.repair_defects,
        "patch_x": settings.patches[0],
        "patch_y": settings.patches[1],
        "local_model": settings.local_model,
        "bfactor": settings.bfactor_a2,
        "group_frames": settings.group_frames,
        "interpolate_shifts": settings.interpolate_shifts,
        "max_iter": settings.max_iterations,
        "ccf_downsample": settings.ccf_downsample,
        "no_early_binning": not settings.early_binning,
        "dose_weighting": settings.dose_weighting,
        "float16": settings.float16,
        "grouping_for_ps": settings.spectrum_group_frames,
        "ps_size": settings.spectrum_size,
    }
    return {LABEL_PREFIX + flag: _spell(value) for flag, value in flags.items()}


def recorded_flags(record: MotionRecord) -> str:
    """What a record of ours or of RELION's says of its flags, for `Finished.settings`."""
    values = {
        "angpix": record.pixel_size_angstrom,
        "voltage": record.voltage_kv,
        "preexposure": record.pre_exposure_e_per_a2,
        "dose_per_frame": record.dose_per_frame_e_per_a2,
        "bin_factor": record.bin_factor,
        "first_frame_sum": record.first_frame,
        "eer_grouping": record.eer_grouping,
        "eer_upsampling": record.eer_upsampling,
    }
    flags = {flag: _spell(value) for flag, value in values.items() if value is not None}
    return json.dumps(flags | _without_prefix(record.extra_blocks.get(BLOCK, {})), separators=(",", ":"))


def changed_flags(job: JobSettings, kept: Iterable[tuple[Entry, Finished]]) -> str:
    """A warning if any kept movie was corrected with other flags than this job's; else empty."""

    @functools.cache
    def changes(recorded: str, optics: tuple[float, float, float]) -> tuple[str, ...]:
        now = _present_flags(job, *optics)
        then = json.loads(recorded)
        return tuple(f"--{f} was {then[f]}, is {now[f]}" for f in now if then.get(f, now[f]) != now[f])

    counts = Counter(changes(finished.settings, entry[2:]) for entry, finished in kept)
    del counts[()]
    if not counts:
        return ""
    return (
        f"{counts.total()} finished movies were corrected with other settings, and are kept as they are "
        f"({'; '.join(counts.most_common(1)[0][0])}). To redo them, leave out --only_do_unfinished."
    )


def _present_flags(job: JobSettings, pixel_size: float, voltage: float, dose: float) -> dict[str, str]:
    values = {
        "angpix": pixel_size,
        "voltage": voltage,
        "preexposure": dose,
        "dose_per_frame": job.correction.dose_per_frame_e_per_a2,
        "bin_factor": job.correction.bin_factor,
        "first_frame_sum": job.first_frame,
        "eer_grouping": job.eer_grouping,
        "eer_upsampling": job.eer_upsampling,
    }
    return {flag: _spell(value) for flag, value in values.items()} | _without_prefix(own_labels(job))


def _without_prefix(labels: dict[str, str]) -> dict[str, str]:
    return {label.removeprefix(LABEL_PREFIX): value for label, value in labels.items()}


def _spell(value: object) -> str:
    """Numbers keep only the digits that a STAR file does."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{round(value, 6):.9g}" if isinstance(value, float) else str(value) or "none"
