"""A movie's frames on a device, held whole or streamed in chunks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from relion_mc.device.backend import Backend
from relion_mc.device.runtime import Array

Chunks = Iterator[tuple[slice, Array]]


@dataclass(frozen=True, eq=False)
class Frames:
    """Frames in their stored type, with the gain that is applied as their pixels are read.

    Attributes:
        shape: (frame, y, x).
        chunks: Starts a pass over the movie, in order. It yields which frames each (frame, y, x) chunk
            holds. A chunk may be written to, and is valid until the next one.
        gain: (y, x) float32 multiplier.
        streamed: Memory is short, so each pass decodes the frames again.
    """

    shape: tuple[int, int, int]
    chunks: Callable[[], Chunks]
    gain: Array
    streamed: bool = False


def whole_frames(data: Array, gain: Array) -> Frames:
    return Frames(data.shape, lambda: iter([(slice(0, len(data)), data)]), gain)


def flattened(backend: Backend, frames: Frames, flat_field: Array | None) -> Frames:
    """The same frames, with their gain multiplied by a (y, x) flat field if there is one."""
    if flat_field is None:
        return frames
    gain = backend.empty(frames.shape[1:])
    backend.sum_frames(flat_field.reshape(1, *gain.shape), gain, gain=frames.gain)
    return replace(frames, gain=gain)


def selected(frames: Frames, indices: np.ndarray) -> Frames:
    """The movie that consists of the frames with these rising indices."""
    if len(indices) == frames.shape[0]:
        return frames
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)

    def chunks() -> Chunks:
        done = 0
        for held, chunk in frames.chunks():
            for run in runs:
                first, stop = max(int(run[0]), held.start), min(int(run[-1]) + 1, held.stop)
                if first < stop:
                    yield slice(done, done + stop - first), chunk[first - held.start : stop - held.start]
                    done += stop - first

    return replace(frames, shape=(len(indices), *frames.shape[1:]), chunks=chunks)


def groups_in_chunks(frames: Frames, starts: list[int]) -> Iterator[tuple[int, Array, bool, bool]]:
    """One pass over groups of consecutive frames; `starts` ends with the frame count.

    Yields each part of a group that lies in one chunk: the group's index, the frames, and whether they
    open the group and close it.
    """
    for held, chunk in frames.chunks():
        for group in range(len(starts) - 1):
            first, stop = max(starts[group], held.start), min(starts[group + 1], held.stop)
            if first < stop:
                part = chunk[first - held.start : stop - held.start]
                yield group, part, first == starts[group], stop == starts[group + 1]
