"""What a movie's results were made from: kept in its record, and compared when a job is continued."""

import functools
import json
from collections import Counter
from collections.abc import Iterable, Mapping

from relion_mc.formats.relion.record import MotionRecord
from relion_mc.formats.summary import MovieSummary
from relion_mc.job.flags import flag_value
from relion_mc.job.motioncorr.dose import derived_flags
from relion_mc.job.motioncorr.flags import FLAGS
from relion_mc.job.outcome import Entry
from relion_mc.job.outputs.identity import file_identity, input_stamp
from relion_mc.job.settings import JobSettings
from relion_mc.job.work import Obstacle
from relion_mc.motion.settings import NO_MAGNIFICATION

FLAGS_BLOCK, LABEL_PREFIX = "mc_flags", "mc_"
SOURCES_BLOCK, MOVIE_IDENTITY, IMAGES = "mc_sources", "mcMovieIdentity", "mcImages"
PATTERN = "mcDetectorPattern"
# In the flags' block, the label of a file's identity is its flag's with this ending.
IDENTITY = "_identity"
RECORDED = [flag for flag in FLAGS if flag.recorded]
FILE_FLAGS = [flag for flag in RECORDED if flag.value == "FILE"]
# In a summary's flags, the key of the files that polishing will open besides the movie.
FOR_POLISHING = "for_polishing"
# The tables state these for all the rows of an optics group.
IN_TABLES = ("angpix", "voltage", "bin_factor", "magnification", "eer_upsampling")


def recorded_flags(record: MotionRecord) -> str:
    """What a record of ours or of RELION's says of its flags, as a JSON object."""
    values = {
        "angpix": record.pixel_size_angstrom,
        "voltage": record.voltage_kv,
        "preexposure": record.pre_exposure_e_per_a2,
        "dose_per_frame": record.dose_per_frame_e_per_a2,
        "bin_factor": record.bin_factor,
        "first_frame_sum": record.first_frame,
        "eer_grouping": record.eer_grouping,
        "eer_upsampling": record.eer_upsampling,
        "magnification": NO_MAGNIFICATION,  # Unless the block of flags says otherwise.
    }
    flags = {flag: _spell(value) for flag, value in values.items() if value is not None}
    flags |= _without_prefix(record.extra_blocks.get(FLAGS_BLOCK, {}))
    files = [name for name in (record.gain_name, record.defect_name) if name]
    return json.dumps({**flags, FOR_POLISHING: files}, separators=(",", ":"))


class JobProvenance:
    """A job's settings and calibration files, as records hold them.

    Attributes:
        labels: The block of a record for what RELION's own blocks do not show.
    """

    def __init__(self, job: JobSettings) -> None:
        self._job = job
        self._identity = functools.cache(file_identity)
        self._differences = functools.cache(self._find_differences)
        self._changed_file = functools.cache(self._find_changed_file)
        self._lost_file = functools.cache(_find_lost_file)
        self._stamps: dict[str, tuple[int, ...]] = {}
        self.labels = {LABEL_PREFIX + flag.key: _spell(flag_value(flag, job)) for flag in RECORDED}
        for flag in FILE_FLAGS:
            if path := flag_value(flag, job):
                self._stamps[path] = input_stamp(path)
                self.labels[LABEL_PREFIX + flag.key + IDENTITY] = self._identity(path)

    def obstacle(self, entry: Entry, summary: MovieSummary) -> Obstacle | None:
        """Results cannot stay under another pixel size, nor beside a gain that is no longer theirs."""
        differences = self._compare(entry, summary)
        if untrue := [differences[flag] for flag in IN_TABLES if flag in differences]:
            return Obstacle("; ".join(untrue), falsifies_table=True)
        if path := self._changed_file(summary.provenance.flags):
            return Obstacle(f"{path} has changed since they were made", falsifies_table=False)
        return None

    def compare_settings(self, kept: Iterable[tuple[Entry, MovieSummary]]) -> str:
        counts = Counter("; ".join(self._compare(entry, summary).values()) for entry, summary in kept)
        del counts[""]
        if not counts:
            return ""
        return (
            f"{counts.total()} finished movies were corrected with other settings, and are kept as they are "
            f"({counts.most_common(1)[0][0]}). To redo them, leave out --only_do_unfinished."
        )

    def lost_file(self, summary: MovieSummary) -> str:
        """A gain or defect file that the movie's record names, and that is not there; else empty."""
        return self._lost_file(summary.provenance.flags)

    def replaced_files(self) -> list[str]:
        """The job's files that have had other content since it read them."""
        touched = [path for path, stamp in self._stamps.items() if input_stamp(path) != stamp]
        self._stamps.update((path, input_stamp(path)) for path in touched)
        return [path for path in touched if file_identity(path) not in ("", self._identity(path))]

    def _compare(self, entry: Entry, summary: MovieSummary) -> Mapping[str, str]:
        optics = entry.pixel_size_angstrom, entry.voltage_kv, entry.pre_exposure_e_per_a2
        differences = self._differences(summary.provenance.flags, *optics)
        derived = derived_flags(self._job, entry)
        return {flag: text for flag, text in differences.items() if flag not in derived}

    def _find_differences(
        self, recorded: str, pixel_size: float, voltage: float, dose: float
    ) -> dict[str, str]:
        """By flag, such as `--bfactor was 100, is 150`."""
        job, then = self._job, json.loads(recorded)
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
        now = {flag: _spell(value) for flag, value in values.items()} | _without_prefix(self.labels)
        for flag in FILE_FLAGS:
            identity = now.pop(flag.key + IDENTITY, None)
            if identity and identity == then.get(flag.key + IDENTITY):
                del now[flag.key]  # The same file under another name.
            elif RECORDED[0].key in then:  # A record of ours from before the flag existed had no such file.
                then.setdefault(flag.key, _spell(""))
        return {f: f"--{f} was {then[f]}, is {now[f]}" for f in now if then.get(f, now[f]) != now[f]}

    def _find_changed_file(self, recorded: str) -> str:
        """A calibration file that the record names, and that now has other content; else empty."""
        then = json.loads(recorded)
        for flag in FILE_FLAGS:
            identity = then.get(flag.key + IDENTITY)
            if identity and self._identity(then[flag.key]) not in ("", identity):
                return then[flag.key]
        return ""


def _find_lost_file(recorded: str) -> str:
    return next((path for path in json.loads(recorded).get(FOR_POLISHING, ()) if not input_stamp(path)), "")


def _without_prefix(labels: dict[str, str]) -> dict[str, str]:
    return {label.removeprefix(LABEL_PREFIX): value for label, value in labels.items()}


def _spell(value: object) -> str:
    """Numbers keep only the digits that a STAR file does."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return ",".join(map(_spell, value)) or "none"
    return f"{round(value, 6):.9g}" if isinstance(value, float) else str(value) or "none"
