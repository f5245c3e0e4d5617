"""Decodes a movie's stored bytes on the GPU. The kernels' headers say how."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from relion_mc.device.runtime import Array, Runtime
from relion_mc.formats.movies.layout import EventStreams, Layout, Strips

# The kernels count a strip's stored bits and decoded bytes in 31 bits.
_MAX_STORED_BYTES = (1 << 28) - 16
_MAX_DECODED_BYTES = 1 << 30
_MAX_EER_SIDE_PX = 8192
_MAX_GRID_ROWS = 65535

_DEFLATE_SLIDING_WINDOW_BYTES = 46 << 10
_TOO_MANY_TOKENS, TOO_WIDE = 7, 8  # As in kernels/decoding.cuh.
_DEFLATE_HEADER_BYTES = 800  # Of scratch for each strip, as in kernels/deflate.cu.
_MOST_TOKENS_PER_BYTE = 8
_STREAM_TOKENS_PER_THREAD = 64  # As in kernels/block_inflater.cuh.
_HISTORY_BYTES = 32768
_PART_BYTES, _SEARCH_THREADS, _CHAIN_THREADS = 56, 256, 1024  # As in kernels/split_deflate.cu.
_MOST_STREAM_THREADS = 1 << 18
_COPY_THREADS = 256
_UNPACK_WARPS = 4
_LOG_SCALES = {-1: -1, 1: 0, 2: 1, 3: 2}


@dataclass(frozen=True)
class Tuning:
    """Sizes that change the speed but not the result. benchmarks/decoders.py sweeps them."""

    lzw_threads: int = 256
    lzw_window_bytes: int = 8192
    lzw_few_strips: int = 256  # Fewer than this leave the GPU idle, so each gets the largest block.
    deflate_threads: int = 32
    deflate_runs: int = 2
    deflate_tokens_per_byte: float = 1.1  # Of a stored strip. Counting movies have 0.4 to 1.
    deflate_scratch_bytes: int = 400_000_000
    short_deflate_bytes: int = 4096  # Of a stored strip. Longer ones get a block of threads each.
    long_deflate_threads: int = 256
    long_deflate_span_bits: int = 512
    long_deflate_literal_span_bits: int = 128  # In Deflate blocks without matches.
    long_deflate_few_strips: int = 256  # Fewer than this leave the GPU idle, so they are split into parts.
    split_deflate_threads: int = 512
    split_deflate_parts: int = 528  # Of all strips together.
    split_deflate_least_bytes: int = 65536  # Of a stored part.
    eer_chunk_words: int = 16
    eer_index_threads: int = 64
    eer_render_threads: int = 256
    eer_band_bytes: int = 32768


DEFAULT_TUNING = Tuning()


def decode(
    runtime: Runtime, layout: Layout, data: Array, out: Array, tuning: Tuning = DEFAULT_TUNING
) -> np.ndarray:
    """Decode `data` into (frame, y, x) `out`.

    `data` holds the bytes that the layout's offsets count, starts on a 16-byte boundary, and goes on for
    64 bytes after the last strip. `out` has the layout's type, but float32 for float16; where
    `can_narrow`, it may be uint8.

    Returns an int32 `Fault` (kernels/decoding.cuh) for each strip or stream, 0 if it is good. A bad strip
    leaves its rows undefined, and a bad event stream adds nothing to its fraction.
    """
    if not suits_gpu(layout):
        raise ValueError("the layout is beyond the GPU decoders' limits")
    status = runtime.zeros(layout.offsets.shape, np.int32)
    offsets = runtime.upload(np.ascontiguousarray(layout.offsets, np.int64))
    lengths = runtime.upload(np.ascontiguousarray(layout.lengths, np.uint32))
    if isinstance(layout, EventStreams):
        _decode_events(runtime, layout, (data, offsets, lengths), out, status, tuning)
    else:
        _decode_strips(runtime, layout, (data, offsets, lengths), out, status, tuning)
    faults = runtime.download(status)
    if (faults == _TOO_MANY_TOKENS).any() and tuning.deflate_tokens_per_byte < _MOST_TOKENS_PER_BYTE:
        return decode(
            runtime, layout, data, out, replace(tuning, deflate_tokens_per_byte=_MOST_TOKENS_PER_BYTE)
        )
    return faults


def can_narrow(layout: Layout) -> bool:
    """Whether 16-bit samples can be decoded into bytes. A strip with one that does not fit gets TOO_WIDE."""
    if isinstance(layout, EventStreams) or layout.big_endian or layout.predictor:
        return False
    return layout.dtype in (np.uint16, np.int16)


def scratch_bytes(layout: Layout) -> int:
    """The workspace that `decode` usually takes, besides `data` and `out`."""
    tables = 32 * layout.offsets.size + 4096
    if isinstance(layout, EventStreams):
        return tables + 4 * int(_chunk_counts(layout, DEFAULT_TUNING).sum())
    if layout.codec == "deflate" and _has_long_streams(layout, DEFAULT_TUNING):
        if layout.offsets.size >= DEFAULT_TUNING.long_deflate_few_strips:
            return tables + 4 * math.prod(_stream_tokens_shape(layout, DEFAULT_TUNING))
        strips, parts, capacity = _part_tokens_shape(layout, DEFAULT_TUNING)
        return tables + strips * parts * (4 * capacity + 3 * _HISTORY_BYTES + _PART_BYTES)
    if layout.codec == "deflate":
        batch = _deflate_batch(layout, DEFAULT_TUNING) + DEFAULT_TUNING.deflate_threads
        return tables + batch * _deflate_scratch_bytes(layout, DEFAULT_TUNING)
    return tables


def suits_gpu(layout: Layout) -> bool:
    """Whether `decode` takes this layout."""
    if isinstance(layout, EventStreams):
        fits = (
            layout.side.bit_count() == 1
            and 2 <= layout.side <= _MAX_EER_SIDE_PX
            and layout.frame_shape[1] * layout.dtype.itemsize <= DEFAULT_TUNING.eer_band_bytes
            and len(layout.offsets) <= _MAX_GRID_ROWS
        )
    elif layout.codec == "raw":
        return strip_bytes(layout) <= _MAX_DECODED_BYTES
    else:
        fits = strip_bytes(layout) <= _MAX_DECODED_BYTES
    return fits and int(layout.lengths.max()) <= _MAX_STORED_BYTES


def _defines(**values: int) -> tuple[str, ...]:
    return tuple(f"{name}={value}" for name, value in values.items())


def _row_bytes(layout: Strips) -> int:
    width = layout.frame_shape[1]
    return math.ceil(width / 2) if layout.packed_4bit else width * layout.dtype.itemsize


def _strip_rows(layout: Strips) -> int:
    return min(layout.rows_per_strip, layout.frame_shape[0])


def strip_bytes(layout: Strips) -> int:
    """Of a whole strip, before compression."""
    return int(_strip_rows(layout) * _row_bytes(layout))


def _decode_strips(
    runtime: Runtime, layout: Strips, stored: tuple[Array, ...], out: Array, status: Array, tuning: Tuning
) -> None:
    frames, strips_per_frame = layout.offsets.shape
    height, width = layout.frame_shape
    row_bytes, pitch_bytes = _row_bytes(layout), width * out.dtype.itemsize
    fields = [height, _strip_rows(layout), strips_per_frame, row_bytes, pitch_bytes, layout.flip_rows]
    geometry = runtime.upload(np.array(fields, np.uint32))
    target = (geometry, out, status)
    if layout.codec == "raw":
        runtime.launch("unpack", "copy_rows", frames * height, _COPY_THREADS, *stored, *target)
    elif layout.codec == "lzw":
        _decode_lzw(runtime, layout.offsets.size, stored, target, tuning)
    elif not _has_long_streams(layout, tuning):
        _decode_deflate(runtime, layout, stored, target, tuning)
    elif layout.offsets.size < tuning.long_deflate_few_strips:
        _decode_split_deflate(runtime, layout, stored, target, tuning)
    else:
        _decode_long_deflate(runtime, layout, stored, target, tuning)
    sample_bytes = layout.dtype.itemsize
    swap = layout.big_endian and sample_bytes > 1
    if swap or layout.predictor or layout.packed_4bit or layout.minus_128 or row_bytes < pitch_bytes:
        grid = math.ceil(frames * height / _UNPACK_WARPS)
        arguments = (out, geometry, frames * height, sample_bytes, swap, layout.predictor, layout.minus_128)
        runtime.launch("unpack", "unpack_rows", grid, 32 * _UNPACK_WARPS, *arguments)


def _decode_lzw(
    runtime: Runtime, strips: int, stored: tuple[Array, ...], target: tuple[Array, ...], tuning: Tuning
) -> None:
    threads, window_bytes = tuning.lzw_threads, tuning.lzw_window_bytes
    if strips < tuning.lzw_few_strips:
        threads, window_bytes = 1024, 24 << 10
    defines = _defines(LZW_THREADS=threads, LZW_WINDOW_BYTES=window_bytes)
    runtime.launch("lzw", "decode_lzw", strips, threads, *stored, *target, defines=defines)


def _token_capacity(layout: Strips, tuning: Tuning) -> int:
    by_stored_bytes = int(tuning.deflate_tokens_per_byte * layout.lengths.max())
    return 4 * math.ceil((min(strip_bytes(layout) // 2, by_stored_bytes) + 2) / 4)


def _deflate_scratch_bytes(layout: Strips, tuning: Tuning) -> int:
    """For one strip."""
    return 4 * _token_capacity(layout, tuning) + _DEFLATE_HEADER_BYTES


def _deflate_batch(layout: Strips, tuning: Tuning) -> int:
    """Strips in each of the fewest equal batches whose tokens fit the scratch."""
    most = max(tuning.deflate_scratch_bytes // _deflate_scratch_bytes(layout, tuning), 1)
    batches = math.ceil(layout.offsets.size / most)
    return math.ceil(layout.offsets.size / batches)


def _decode_deflate(
    runtime: Runtime, layout: Strips, stored: tuple[Array, ...], target: tuple[Array, ...], tuning: Tuning
) -> None:
    batch, capacity = _deflate_batch(layout, tuning), _token_capacity(layout, tuning)
    lists = (capacity, runtime.empty((batch, capacity), np.uint32), runtime.empty((batch, 3), np.uint32))
    threads = tuning.deflate_threads
    headers = runtime.empty((math.ceil(batch / threads) * threads, _DEFLATE_HEADER_BYTES), np.uint8)
    defines = _defines(
        DEFLATE_THREADS=threads,
        DEFLATE_WINDOW_BYTES=min(8192 * math.ceil(strip_bytes(layout) / 8192), _DEFLATE_SLIDING_WINDOW_BYTES),
        DEFLATE_RUNS=tuning.deflate_runs,
    )
    for first in range(0, layout.offsets.size, batch):
        count = min(batch, layout.offsets.size - first)
        grid = math.ceil(count / threads)
        arguments = (*stored, *target, first, count, *lists, headers)
        runtime.launch("deflate", "read_tokens", grid, threads, *arguments, defines=defines)
        runtime.launch("deflate", "expand_tokens", count, 32, *target, first, *lists, defines=defines)


def _has_long_streams(layout: Strips, tuning: Tuning) -> bool:
    return int(layout.lengths.max()) > tuning.short_deflate_bytes


def _stream_tokens_shape(layout: Strips, tuning: Tuning) -> tuple[int, int]:
    """Blocks of threads, and the tokens that each has room for."""
    threads = tuning.long_deflate_threads
    return min(layout.offsets.size, _MOST_STREAM_THREADS // threads), _STREAM_TOKENS_PER_THREAD * threads


def _stream_defines(threads: int, tuning: Tuning) -> tuple[str, ...]:
    return _defines(
        STREAM_THREADS=threads,
        SPAN_BITS=tuning.long_deflate_span_bits,
        LITERAL_SPAN_BITS=tuning.long_deflate_literal_span_bits,
    )


def _decode_long_deflate(
    runtime: Runtime, layout: Strips, stored: tuple[Array, ...], target: tuple[Array, ...], tuning: Tuning
) -> None:
    tokens = runtime.empty(_stream_tokens_shape(layout, tuning), np.uint32)
    blocks, threads = len(tokens), tuning.long_deflate_threads
    defines = _stream_defines(threads, tuning)
    arguments = (*stored, *target, layout.offsets.size, tokens)
    runtime.launch("long_deflate", "inflate_streams", blocks, threads, *arguments, defines=defines)


def _part_tokens_shape(layout: Strips, tuning: Tuning) -> tuple[int, int, int]:
    """Strips, the parts of each, and the tokens that a part has room for. Any others are read twice."""
    strips, stored_bytes = layout.offsets.size, int(layout.lengths.max())
    parts = max(
        1, min(tuning.split_deflate_parts // strips, stored_bytes // tuning.split_deflate_least_bytes)
    )
    kept = min(
        int(tuning.deflate_tokens_per_byte * stored_bytes), tuning.deflate_scratch_bytes // (4 * strips)
    )
    return strips, parts, _STREAM_TOKENS_PER_THREAD * tuning.split_deflate_threads + kept // parts


def _decode_split_deflate(
    runtime: Runtime, layout: Strips, stored: tuple[Array, ...], target: tuple[Array, ...], tuning: Tuning
) -> None:
    strips, count, capacity = _part_tokens_shape(layout, tuning)
    grid, threads, (geometry, out, _) = (strips, count), tuning.split_deflate_threads, target
    parts, tokens = runtime.empty((*grid, _PART_BYTES), np.uint8), runtime.empty((*grid, capacity), np.uint32)
    traces = runtime.empty((*grid, _HISTORY_BYTES), np.uint16)
    histories = runtime.empty((*grid, _HISTORY_BYTES), np.uint8)
    defines = _stream_defines(threads, tuning)
    launch = functools.partial(runtime.launch, "split_deflate", defines=defines)
    launch("find_starts", grid, _SEARCH_THREADS, *stored, parts)
    launch("trace_parts", grid, threads, *stored, geometry, parts, capacity, tokens, traces)
    launch("chain_parts", strips, _CHAIN_THREADS, geometry, parts, count, traces, histories)
    launch("inflate_parts", grid, threads, *stored, geometry, out, parts, capacity, tokens, histories)
    launch("judge_strips", strips, 1, *target, parts, count)


def _chunk_counts(layout: EventStreams, tuning: Tuning) -> np.ndarray:
    return np.ceil(layout.lengths.ravel() / (4 * tuning.eer_chunk_words)).astype(np.int64)


def _decode_events(
    runtime: Runtime,
    layout: EventStreams,
    stored: tuple[Array, ...],
    out: Array,
    status: Array,
    tuning: Tuning,
) -> None:
    fractions, grouping = layout.offsets.shape
    chunks = _chunk_counts(layout, tuning)
    index = (
        runtime.upload(np.cumsum(chunks) - chunks),
        runtime.empty(max(int(chunks.sum()), 1), np.uint32),
        runtime.empty(chunks.size, np.uint32),
    )
    defines = _defines(
        EER_RUN_BITS=layout.run_bits,
        EER_SUBPIXEL_BITS=layout.subpixel_bits,
        EER_CHUNK_WORDS=tuning.eer_chunk_words,
        EER_INDEX_THREADS=tuning.eer_index_threads,
        EER_RENDER_THREADS=tuning.eer_render_threads,
        EER_BAND_BYTES=tuning.eer_band_bytes,
    )
    log_side = layout.side.bit_length() - 1
    arguments = (*stored, *index, log_side, status)
    runtime.launch("eer", "index_events", chunks.size, tuning.eer_index_threads, *arguments, defines=defines)

    log_out_side, log_count_bytes = log_side + _LOG_SCALES[layout.upsampling], layout.dtype.itemsize - 1
    band_rows = min(tuning.eer_band_bytes >> (log_out_side + log_count_bytes), 1 << log_out_side)
    grid = ((1 << log_out_side) // band_rows, fractions)
    arguments = (*stored, *index, log_side, log_out_side, log_count_bytes, grouping, band_rows, out)
    runtime.launch("eer", "render_events", grid, tuning.eer_render_threads, *arguments, defines=defines)
