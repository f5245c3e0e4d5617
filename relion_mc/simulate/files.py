"""A simulated movie and its gain, written as the camera would write them."""

import math
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from relion_mc.formats.mrc import write_image
from relion_mc.simulate.arrays import map_frames, to_host
from relion_mc.simulate.movie import SimulatedMovie
from relion_mc.simulate.writers import encode_eer_frame, write_eer_movie, write_mrc_movie, write_tiff_movie

SUBPIXELS = 4
EVENT_STREAM = 3


def write_movie(path: Path, movie: SimulatedMovie, threads: int = 1) -> None:
    workload = movie.workload
    if workload.encoding == "eer":
        write_eer_movie(path, raw_frames(movie, threads), workload.width)
    elif workload.encoding == "float32":
        write_mrc_movie(path, to_host(movie.frames))
    else:
        codec = "deflate" if workload.encoding == "deflate16" else "lzw"
        write_tiff_movie(path, map(to_host, movie.frames), codec, workload.rows_per_strip, threads=threads)


def write_gain(path: Path, movie: SimulatedMovie) -> None:
    """Write the multiplier as MRC, or for EER as a Falcon's `.gain`."""
    gain = to_host(movie.detector.gain)
    if movie.workload.encoding == "eer":  # A `.gain` is a TIFF file whose rows are not flipped.
        write_tiff_movie(path, [gain[::-1]], "raw")
    else:
        write_image(path, gain, movie.workload.pixel_size_angstrom)


def write_dark(path: Path, movie: SimulatedMovie) -> None:
    write_image(path, to_host(movie.detector.dark), movie.workload.pixel_size_angstrom)


def raw_frames(movie: SimulatedMovie, threads: int = 1) -> Iterator[bytes]:
    """EER streams whose groups add up to the movie's frames."""
    frames, grouping = to_host(movie.frames), movie.workload.eer_grouping

    def split(frame: int) -> list[bytes]:
        rng = np.random.default_rng((movie.seed, EVENT_STREAM, frame))
        side = movie.workload.width
        return [_encode(pixels, side, rng) for pixels in _deal_electrons(frames[frame], grouping, rng)]

    return chain.from_iterable(map_frames(split, len(frames), np, threads))


def _deal_electrons(counts: np.ndarray, grouping: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The flat positions of each raw frame's electrons.

    A pixel holds one electron in a raw frame, so its electrons visit the raw frames from a random start,
    in a random stride that meets none twice.
    """
    strides = np.array([step for step in range(1, grouping + 1) if math.gcd(step, grouping) == 1], np.uint16)
    pixels = np.flatnonzero(counts > 0).astype(np.int32)
    left = np.minimum(counts.reshape(-1)[pixels], grouping)
    raw_frame = rng.integers(0, grouping, len(pixels), np.uint16)
    stride = strides[rng.integers(0, len(strides), len(pixels), np.uint16)]
    rounds = [(pixels, raw_frame)]
    while len(more := np.flatnonzero(left > 1)):
        pixels, left, stride = pixels[more], left[more] - 1, stride[more]
        raw_frame = (raw_frame[more] + stride) % grouping
        rounds.append((pixels, raw_frame))
    pixels, raw_frame = map(np.concatenate, zip(*rounds, strict=True))
    order = np.argsort(raw_frame, kind="stable")
    return np.split(pixels[order], np.searchsorted(raw_frame[order], np.arange(1, grouping, dtype=np.uint16)))


def _encode(pixels: np.ndarray, side: int, rng: np.random.Generator) -> bytes:
    y, x = (SUBPIXELS * at + rng.integers(0, SUBPIXELS, len(at), np.uint8) for at in np.divmod(pixels, side))
    return encode_eer_frame(x, y, side)
