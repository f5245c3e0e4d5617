"""Reads each item's tracks and pictures from its result files, once, and stores them beside the page."""

import json
import math
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from relion_mc.errors import InputError
from relion_mc.formats import mrc
from relion_mc.formats.atomic import replacing, write_text
from relion_mc.formats.images import read_image
from relion_mc.formats.movie_summary import MovieSummary
from relion_mc.formats.relion.record import MotionRecord, read_record
from relion_mc.formats.source import open_source
from relion_mc.formats.summary import Summary
from relion_mc.motion.model import Motion
from relion_mc.report.item_detail import KEY_BYTES, TRACKS_PER_AXIS, MovieDetail, Picture, detail_key
from relion_mc.report.preview import PREVIEW_SUFFIX, Preview, decode_preview, encode_preview, fit_checksum
from relion_mc.report.settings import FILES_FOLDER, ReportSettings

DETAILS_FOLDER = f"{FILES_FOLDER}/movies"
LOCAL_TRACK_POINTS = 10
MOST_LOCAL_TRACKS = 400
THUMBNAIL_PX = 400
PROFILE_BAND_ANGSTROM = (30.0, 2.5)
SCRIPT_START, SCRIPT_END = "relionMc.addDetail(", ");\n"
_NO_THUMBNAIL = np.zeros((0, 0), np.float32)


class DetailStore:
    """The details of a job's items, one script each.

    With `reads_micrographs`, a movie that has no preview, such as one that RELION corrected, gets its
    thumbnail from the whole micrograph, which is slow.
    """

    def __init__(self, settings: ReportSettings, reads_micrographs: bool = False) -> None:
        self.folder, self._project, self._kind = Path(settings.folder), Path(settings.project), settings.kind
        self._reads_micrographs = reads_micrographs
        self._details = self.folder / DETAILS_FOLDER

    def stored_keys(self) -> set[str]:
        return {path.stem for path in self._details.glob("*.js")}

    def load(self, summary: Summary) -> MovieDetail:
        """The stored detail, or a new one if that is missing or could now be better."""
        try:
            text = (self._details / f"{detail_key(summary)}.js").read_text()
            values = json.loads(text.removeprefix(SCRIPT_START).removesuffix(SCRIPT_END))
            pictures = {name: Picture(**values[name]) for name in ("micrograph", "spectrum") if values[name]}
            detail = MovieDetail(**(values | pictures))
        except (OSError, ValueError, TypeError, KeyError):
            return self.make(summary)
        is_incomplete = bool(detail.problems) or not detail.micrograph
        return self.make(summary) if is_incomplete and self._reads_micrographs else detail

    def make(self, summary: Summary) -> MovieDetail:
        """Read a movie's files, and store its detail. A file that cannot be read costs only its own part."""
        for folder in (self._details.parent, self._details):  # One by one: a deleted job stays deleted.
            folder.mkdir(exist_ok=True)
        detail = MovieDetail(detail_key(summary))
        steps: list[Callable[[Any, MovieDetail], None]] = []
        if self._kind.read_tracks:
            steps = [self._add_given_tracks]
        elif self._kind.motion_files:
            steps = [self._add_tracks, self._add_preview, self._add_micrograph, self._add_spectrum]
        for step in steps:
            try:
                step(summary, detail)
            except Exception as error:
                detail.problems.append(str(error) or type(error).__name__)
        text = json.dumps(detail, default=vars, separators=(",", ":"))
        write_text(self._details / f"{detail.key}.js", SCRIPT_START + text + SCRIPT_END)
        return detail

    def keep_only(self, summaries: Iterable[Summary]) -> None:
        """Delete the files of results that have been replaced."""
        keys = set(map(detail_key, summaries))
        for path in self._details.glob("[0-9a-f]" * 2 * KEY_BYTES + ".*"):
            if path.name.partition(".")[0] not in keys:
                path.unlink(missing_ok=True)

    def _add_given_tracks(self, summary: Summary, detail: MovieDetail) -> None:
        assert self._kind.read_tracks
        tracks = self._kind.read_tracks(summary, self._project)
        shown = slice(None, None, 1 + (len(tracks.local_angstrom) - 1) // MOST_LOCAL_TRACKS or 1)
        detail.size_angstrom = _rounded(np.array(tracks.size_angstrom), 1)
        if len(local := tracks.local_angstrom[shown]):
            detail.track_starts = _rounded(tracks.positions_angstrom[shown] / tracks.size_angstrom, 4)
            detail.local_tracks_angstrom = _rounded(local[:, _drawn_frames(local.shape[1])] - local[:, :1], 2)
        if tracks.whole_angstrom is not None:
            detail.track_angstrom = _rounded(tracks.whole_angstrom, 3)
        if tracks.micrograph:
            self._use_preview(self._project / (_motion_root(tracks.micrograph) + PREVIEW_SUFFIX), detail)
            detail.spectrum = None

    def _motion_file(self, summary: MovieSummary, suffix: str) -> Path:
        """A file of the motion correction. Those of a CTF job's input lie beside it."""
        root = summary.root if self._kind.motion_files == "own" else _motion_root(summary.key)
        return self._project / (root + suffix)

    def _add_tracks(self, summary: MovieSummary, detail: MovieDetail) -> None:
        path = self._motion_file(summary, ".star")
        if self._kind.motion_files != "own" and not path.exists():
            return
        record = read_record(path)
        pixel_angstrom = record.pixel_size_angstrom
        if pixel_angstrom <= 0:
            raise InputError(f"{path}: expected a pixel size, found none")
        frames = record.first_frame - 1 + np.arange(len(record.global_px))
        detail.size_angstrom = _rounded(np.array(record.movie_shape[:0:-1]) * pixel_angstrom, 1)
        detail.track_angstrom = _rounded(-record.global_px * pixel_angstrom, 3)
        dose = record.pre_exposure_e_per_a2 + record.dose_per_frame_e_per_a2 * frames
        detail.dose_e_per_a2 = _rounded(dose, 3)
        if record.field_px is not None or record.polynomial is not None:
            detail.local_tracks_angstrom = _rounded(_local_tracks_px(record) * pixel_angstrom, 2)

    def _add_preview(self, summary: MovieSummary, detail: MovieDetail) -> None:
        self._use_preview(self._motion_file(summary, PREVIEW_SUFFIX), detail)

    def _use_preview(self, path: Path, detail: MovieDetail) -> None:
        jpeg = path.read_bytes() if path.exists() else b""
        if preview := decode_preview(jpeg):
            file = os.path.relpath(path, self.folder)
            if not path.resolve().is_relative_to(self.folder.resolve()) or file.startswith(".."):
                file = self._store(f"{detail.key}.jpg", jpeg)  # The page asks for nothing outside its folder.
            _set_pictures(detail, file, preview)

    def _add_micrograph(self, summary: MovieSummary, detail: MovieDetail) -> None:
        """Draw the thumbnail of a micrograph that has no preview, if there is time for that."""
        if detail.micrograph or not self._reads_micrographs:
            return
        pixels = read_image(self._motion_file(summary, ".mrc"))
        pixel_angstrom = summary.pixel_size_angstrom * summary.bin_factor
        if not detail.size_angstrom and math.isfinite(pixel_angstrom):
            detail.size_angstrom = _rounded(np.array(pixels.shape[::-1]) * pixel_angstrom, 1)
        self._draw(f"{detail.key}.jpg", encode_preview(_shrunk(pixels), None), detail)

    def _add_spectrum(self, summary: MovieSummary, detail: MovieDetail) -> None:
        """The spectrum with its fit, or else the plain one if no preview had it."""
        fit = self._project / summary.ctf.image if summary.ctf and summary.ctf.image else None
        plain = self._motion_file(summary, "_PS.mrc")
        if self._reads_micrographs and not detail.spectrum and not (fit and fit.exists()) and plain.exists():
            self._draw(f"{detail.key}.ps.jpg", encode_preview(_NO_THUMBNAIL, *_read_spectrum(plain)), detail)
        if fit:
            self._add_fit(fit, self._motion_file(summary, PREVIEW_SUFFIX), detail)

    def _add_fit(self, image: Path, preview_path: Path, detail: MovieDetail) -> None:
        """The fit's profile, and its picture unless the movie's preview shows this very fit."""
        profile, pixel_angstrom = image.with_name(f"{image.stem}_avrot.txt"), 0.0
        diagnostic, _ = _read_spectrum(image)  # CTFFIND gives it no valid pixel size.
        if profile.exists():
            frequency, _, measured, model = np.loadtxt(profile, encoding="latin-1")[:4]
            pixel_angstrom = 1 / (len(diagnostic) * frequency[1])
            coarsest, finest = PROFILE_BAND_ANGSTROM
            shown = (frequency >= 1 / coarsest) & (frequency <= 1 / max(finest, 2 * pixel_angstrom))
            detail.profile = [_rounded(row[shown], 4) for row in (frequency, measured, model)]
        preview = decode_preview(preview_path.read_bytes()) if preview_path.exists() else None
        if not (preview and preview.fit_checksum == fit_checksum(diagnostic)):
            jpeg = encode_preview(_NO_THUMBNAIL, diagnostic, pixel_angstrom, fitted=True)
            self._draw(f"{detail.key}.fit.jpg", jpeg, detail)
        detail.is_fitted = True

    def _draw(self, name: str, jpeg: bytes, detail: MovieDetail) -> None:
        if preview := decode_preview(jpeg):
            _set_pictures(detail, self._store(name, jpeg), preview)

    def _store(self, name: str, jpeg: bytes) -> str:
        with replacing(self._details / name) as file:
            file.write(jpeg)
        return f"{DETAILS_FOLDER}/{name}"


def _read_spectrum(path: Path) -> tuple[np.ndarray, float]:
    """The image and its pixel size. It is an MRC file, whatever its name ends in."""
    with open_source(path) as source:
        header = mrc.read_header(source)
        source.require(header.data_offset + header.section_bytes)
        height, width = header.shape[1:]
        if height != width:
            raise InputError(f"{path}: expected a square spectrum, found {width} x {height} pixels")
        pixels = np.empty((height, width), header.dtype)
        mrc.read_section(source, header, 0, pixels)
    return pixels, header.pixel_size_angstrom


def _motion_root(image: str) -> str:
    return re.sub(r"(_PS|_noDW)?\.mrc$", "", image)


def _set_pictures(detail: MovieDetail, file: str, preview: Preview) -> None:
    if all(preview.micrograph_shape):
        detail.micrograph = Picture(file, preview.shape[::-1], 0, preview.micrograph_shape[::-1])
    if side := preview.spectrum_size:
        detail.spectrum = Picture(file, preview.shape[::-1], preview.shape[1] - side, (side, side))
        detail.edge_angstrom = preview.edge_angstrom


def _local_tracks_px(record: MotionRecord) -> np.ndarray:
    """(point, time, xy) on the square grid."""
    height, width = record.movie_shape[1:]
    centres = (np.arange(TRACKS_PER_AXIS) + 0.5) / TRACKS_PER_AXIS
    grid_px = np.stack(np.meshgrid(centres * width, centres * height), axis=-1).reshape(-1, 2)
    motion = Motion((height, width), record.global_px, record.field_px, record.polynomial)
    return -motion.local_shifts_px(grid_px)[_drawn_frames(len(record.global_px))].transpose(1, 0, 2)


def _drawn_frames(count: int) -> list[int]:
    """The frames through which a local track is drawn: closer together at the start, where it is fastest."""
    times = np.linspace(0, 1, LOCAL_TRACK_POINTS) ** 1.5 * (count - 1)
    return sorted(set(times.round().astype(int).tolist()))


def _shrunk(pixels: np.ndarray) -> np.ndarray:
    factor = min(math.ceil(max(pixels.shape) / THUMBNAIL_PX), *pixels.shape)
    height, width = (side // factor for side in pixels.shape)
    blocks = pixels[: height * factor, : width * factor].reshape(height, factor, width, factor)
    return blocks.mean(axis=1, dtype=np.float32).mean(axis=2)


def _rounded(values: np.ndarray, decimals: int) -> list:
    return np.nan_to_num(values, posinf=0, neginf=0).round(decimals).tolist()
