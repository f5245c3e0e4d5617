"""EER movies (Guo et al. 2020): a TIFF container with one stream of electron events a page."""

import threading
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from relion_mc.errors import InputError
from relion_mc.formats.limits import check_movie_size
from relion_mc.formats.movies.layout import EventStreams
from relion_mc.formats.movies.movie import Movie
from relion_mc.formats.movies.tiff import orientation_notes
from relion_mc.formats.source import Source, for_each, open_source
from relion_mc.formats.tiff_directory import Directories, Tag

# By compression tag: bits of a run, and of each sub-pixel field. 65002 has tags that override them.
CODES = {65000: (8, 2), 65001: (7, 2), 65002: (7, 1)}
MAX_DROPPED_SHARE = 0.01
MAX_GROUPING = 10_000

# Rendered pixels along two detector pixels, by --eer_upsampling.
_PIXELS_PER_PAIR = {-1: 1, 1: 2, 2: 4, 3: 8}


class EerMovie(Movie):
    """Fractions of `grouping` raw frames each, rendered on the grid that `upsampling` selects.

    Attributes:
        side: Pixels along the detector's edge.
        grouping: Raw frames in a fraction. Leftover raw frames are not used.
        upsampling: RELION's --eer_upsampling.
    """

    def __init__(self, path: str, grouping: int, upsampling: int) -> None:
        _check_settings(grouping, upsampling)
        self.grouping, self.upsampling = grouping, upsampling
        with open_source(path) as source:
            directories = Directories(source)
            pages = _event_pages(directories)
            self._run_bits, self._subpixel_bits = _code(directories, pages)
            self.side, self._offsets, self._lengths = _streams(directories, pages)
            notes = orientation_notes(directories, pages.start)
        if len(pages) < grouping:
            raise InputError(
                f"{path}: expected at least {grouping} raw frames (--eer_grouping), found {len(pages)}"
            )
        if upsampling == 3 and self._subpixel_bits < 2:
            raise InputError(
                f"{path}: --eer_upsampling 3 needs 2 sub-pixel bits, found {self._subpixel_bits}"
            )
        rendered = (self.side * _PIXELS_PER_PAIR[upsampling] + 1) // 2
        most_counts = grouping * (4 if upsampling == -1 else 1)
        dtype = np.dtype(np.uint8 if most_counts <= 255 else np.uint16)
        super().__init__(path, (len(pages) // grouping, rendered, rendered), dtype)
        check_movie_size(path, self.shape, dtype.itemsize)
        self.is_eer = True
        self.notes = [f"{len(pages)} raw frames give {self.shape[0]} fractions of {grouping}.", *notes]
        if pages.start:
            self.notes.append("The first page is a summed image; it is not used.")
            self.polishing_obstacle = "EER with a leading summed page"
        self._dropped: set[int] = set()
        self._lock = threading.Lock()

    def read(self, frames: range, out: np.ndarray | None = None, threads: int = 1) -> np.ndarray:
        pixels = self._output(frames, out)
        with open_source(self.path) as source:
            bad = for_each(lambda i: self._render(source, frames[i], pixels[i]), len(frames), threads)
        self.drop_raw_frames(raw for fraction in bad for raw in fraction)
        return pixels

    def _render(self, source: Source, fraction: int, out: np.ndarray) -> list[int]:
        """Count one fraction's electrons into (y, x) `out`. Returns its bad raw frames."""
        from relion_mc.formats.movies.eer_events import add_events

        out.fill(0)
        bad, per_pair = [], _PIXELS_PER_PAIR[self.upsampling]
        for raw in range(fraction * self.grouping, (fraction + 1) * self.grouping):
            stream = self._stream(source, raw)
            if not add_events(stream, self.side, self._run_bits, self._subpixel_bits, per_pair, out):
                bad.append(raw)
        return bad

    def _stream(self, source: Source, raw: int) -> bytes:
        return b"".join(map(source.read, self._offsets[raw].tolist(), self._lengths[raw].tolist()))

    def rough_sum(self, frames: range) -> np.ndarray:
        """The (y, x) sum of some fractions, for statistics: a damaged raw frame may leave part of itself.

        Where imagecodecs knows the code and the grid, this spares a GPU job the start-up of numba.
        """
        if self._run_bits != 7 or self.upsampling != 1:
            return self.read(frames).sum(axis=0, dtype=np.uint32)
        import imagecodecs

        counts, bits = np.zeros(self.shape[1:], np.uint16), self._subpixel_bits
        with open_source(self.path) as source:
            for raw in range(frames.start * self.grouping, frames.stop * self.grouping):
                with suppress(imagecodecs.EerError):
                    imagecodecs.eer_decode(
                        self._stream(source, raw), self.shape[1:], 7, bits, bits, out=counts
                    )
        return counts

    def drop_raw_frames(self, raw_frames: Iterable[int]) -> None:
        """Note raw frames, counted from the movie's first, that a decoder found bad and left out.

        They become one warning, however often they are reported. Past 1 % of the movie it is refused.
        """
        with self._lock:
            self._dropped.update(map(int, raw_frames))
            if not self._dropped:
                return
            count, total = len(self._dropped), len(self._offsets)
            listed = ", ".join(str(raw + 1) for raw in sorted(self._dropped)[:10]) + ", ..." * (count > 10)
            if count > MAX_DROPPED_SHARE * total:
                raise InputError(
                    f"{self.path}: expected at most {100 * MAX_DROPPED_SHARE:g} % of the {total} raw frames "
                    f"to be damaged, found {count} ({listed})"
                )
            self.warnings[:] = [f"dropped {count} of {total} raw frames as damaged ({listed})"]

    def layout(self, frames: range) -> EventStreams | None:
        self._check_range(frames)
        raw = slice(frames.start * self.grouping, frames.stop * self.grouping)
        offsets, lengths = self._offsets[raw], self._lengths[raw]
        if (offsets[:, 1:] != (offsets + lengths)[:, :-1]).any():
            return None
        return EventStreams(
            offsets=np.ascontiguousarray(offsets[:, 0]).reshape(len(frames), -1),
            lengths=lengths.sum(axis=1).reshape(len(frames), -1),
            side=self.side,
            run_bits=self._run_bits,
            subpixel_bits=self._subpixel_bits,
            upsampling=self.upsampling,
            frame_shape=self.shape[1:],
            dtype=self.dtype,
        )


def _check_settings(grouping: int, upsampling: int) -> None:
    if not 1 <= grouping <= MAX_GROUPING:
        raise InputError(f"--eer_grouping: expected 1 to {MAX_GROUPING}, found {grouping}")
    if upsampling not in _PIXELS_PER_PAIR:
        raise InputError(f"--eer_upsampling: expected -1, 1, 2 or 3, found {upsampling}")


def _event_pages(directories: Directories) -> range:
    """The pages of raw frames: all but a leading summed image."""
    compressions = directories.per_page(Tag.COMPRESSION, directories.pages[:2], 1).tolist()
    if compressions[-1] not in CODES:
        raise InputError(
            f"{directories.path}: expected EER compression 65000, 65001 or 65002, found {compressions[-1]}; "
            "an ordinary TIFF movie must be named .tif"
        )
    return directories.pages[0 if compressions[0] in CODES else 1 :]


def _code(directories: Directories, pages: range) -> tuple[int, int]:
    compression = directories.shared(Tag.COMPRESSION, pages)
    run_bits, x_bits = CODES[compression]
    if compression == 65002:
        run_bits = directories.shared(Tag.EER_RUN_BITS, pages, run_bits)
        x_bits = directories.shared(Tag.EER_X_BITS, pages, x_bits)
        y_bits = directories.shared(Tag.EER_Y_BITS, pages, x_bits)
        if (run_bits, x_bits, y_bits) not in ((7, 1, 1), (7, 2, 2)):
            raise InputError(
                f"{directories.path}: expected EER codes of 7 + 1 + 1 or 7 + 2 + 2 bits, "
                f"found {run_bits} + {x_bits} + {y_bits}; export the movie as TIFF fractions"
            )
    return run_bits, x_bits


def _streams(directories: Directories, pages: range) -> tuple[int, np.ndarray, np.ndarray]:
    """The detector's side, and the (raw frame, strip) positions and lengths."""
    side, width = directories.shared(Tag.HEIGHT, pages), directories.shared(Tag.WIDTH, pages)
    check_movie_size(directories.path, (1, side, width), 1)
    if side != width:
        raise InputError(f"{directories.path}: expected a square EER detector, found {width} x {side}")
    # The strips are only pieces of one stream, so the rows that they claim do not matter.
    offsets, lengths = directories.segments(pages, max(directories.count(Tag.STRIP_OFFSETS, pages.start), 1))
    directories.check_nothing_unlisted(lengths)
    # Even an empty frame takes a code, and so 7 bits or more, for every 255 pixels.
    if 8 * int(lengths.max()) * lengths.shape[1] < side * side // 255 * 7:
        raise directories.damaged(f"event streams that cover {side} x {side} pixels", "only shorter ones")
    return side, offsets, lengths
