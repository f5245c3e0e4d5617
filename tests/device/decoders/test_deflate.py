import zlib
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest

from relion_mc.device.gpu.decode import Tuning
from tests.device.decoders import cases
from tests.device.decoders.cases import (
    DEFLATE_DECODERS,
    GOOD,
    LONG_DEFLATE,
    SPLIT_DEFLATE,
    deflate,
    run_strips,
)

ENCODERS = {
    "zlib": deflate,
    "libdeflate": imagecodecs.deflate_encode,
    "stored": lambda row: deflate(row, level=0),
    "fixed": lambda row: deflate(row, strategy=zlib.Z_FIXED),
    "literals": lambda row: deflate(row, strategy=zlib.Z_HUFFMAN_ONLY),
    "runs": lambda row: deflate(row, strategy=zlib.Z_RLE),
    "many blocks": lambda row: deflate(row, flush_every=701),
}
all_decoders = pytest.mark.parametrize("tuning", DEFLATE_DECODERS.values(), ids=DEFLATE_DECODERS)


def contents(size):
    rng = np.random.default_rng(1)
    return [
        rng.poisson(1, size).astype(np.uint16).tobytes()[:size],
        rng.poisson(0.02, size).astype(np.uint8).tobytes(),
        rng.geometric(0.4, size).astype(np.uint8).tobytes(),
        rng.bytes(size),
        b"\xff" * size,
        (rng.bytes(37) * size)[:size],
    ]


@pytest.mark.parametrize("encoder", ENCODERS)
@all_decoders
def test_every_kind_of_block(runtime, tuning, encoder):
    rows = contents(7421)
    pieces = [ENCODERS[encoder](row) for row in rows]
    assert run_strips(runtime, "deflate", pieces, 7421, tuning) == (rows, [GOOD] * len(rows))


@pytest.mark.parametrize("size", [8192, 46 << 10, 90_001])
@all_decoders
def test_strips_that_fill_the_window_or_slide_it(runtime, tuning, size):
    rows = [*contents(size), (np.random.default_rng(2).bytes(32_500) * 3)[:size]]
    pieces = [deflate(row) for row in rows]
    assert run_strips(runtime, "deflate", pieces, size, tuning) == (rows, [GOOD] * len(rows))


@pytest.mark.parametrize("encoder", ["zlib", "libdeflate", "literals"])
@pytest.mark.parametrize("tuning", [Tuning(), LONG_DEFLATE], ids=["few strips", "many strips"])
def test_a_frame_in_one_strip(runtime, tuning, encoder):
    movie = np.random.default_rng(5).poisson([[[1]], [[0.01]]], (2, 330, 501)).astype(np.int16)
    layout, data = cases.encode_strips(movie, "deflate", 330, ENCODERS[encoder], flip_rows=True)
    out, status = cases.run(runtime, layout, data, tuning)
    np.testing.assert_array_equal(out, movie)
    assert not status.any()


@all_decoders
@pytest.mark.parametrize("padded", [False, True])
def test_a_last_strip_with_fewer_rows(runtime, tuning, padded):
    movie = np.random.default_rng(6).poisson(1, (2, 50, 301)).astype(np.uint16)
    size = 2 * 30 * 301 * padded
    layout, data = cases.encode_strips(movie, "deflate", 30, lambda rows: deflate(rows.ljust(size, b"x")))
    out, status = cases.run(runtime, layout, data, tuning)
    np.testing.assert_array_equal(out, movie)
    assert not status.any()


@all_decoders
def test_matches_reach_into_blocks_that_have_none(runtime, tuning):
    rng, row, body = np.random.default_rng(8), b"", b""
    for mean in (0.01, 1, 30):
        counts = rng.poisson(mean, 70_001).astype(np.uint8).tobytes()
        for part, strategy in ((counts, zlib.Z_HUFFMAN_ONLY), (counts[-30_000:], zlib.Z_DEFAULT_STRATEGY)):
            encoder = zlib.compressobj(wbits=-15, memLevel=9, strategy=strategy, zdict=row[-32768:])
            row, body = row + part, body + encoder.compress(part) + encoder.flush(zlib.Z_SYNC_FLUSH)
    piece = b"\x78\x9c" + body + b"\x03\x00" + zlib.adler32(row).to_bytes(4, "big")
    assert zlib.decompress(piece) == row
    assert run_strips(runtime, "deflate", [piece], len(row), tuning) == ([row], [GOOD])


@all_decoders
def test_faults_in_blocks_without_matches(runtime, tuning):
    row = contents(50_000)[2]
    piece = ENCODERS["literals"](row)
    flipped = piece[:9000] + bytes([piece[9000] ^ 4]) + piece[9001:]
    pieces = [piece[:-900], ENCODERS["literals"](row * 2), flipped, piece]
    found, (cut, long, damaged, whole) = run_strips(runtime, "deflate", pieces, len(row), tuning)
    assert (cut, long, whole, found[-1]) == (cases.TOO_SHORT, cases.TOO_LONG, GOOD, row) and damaged != GOOD


def in_small_blocks(data):
    """With this much memory, zlib ends a block after 2,047 tokens."""
    compressor = zlib.compressobj(memLevel=5)
    return compressor.compress(data) + compressor.flush()


def inflate_in_parts(runtime, monkeypatch, piece, size, tuning=SPLIT_DEFLATE):
    """A strip's bytes and status, and how many parts were inflated side by side."""
    launch, launched = runtime.launch, {}

    def record(source, kernel, *arguments, **options):
        launched[kernel] = arguments
        launch(source, kernel, *arguments, **options)

    monkeypatch.setattr(runtime, "launch", record)
    (row,), (status,) = run_strips(runtime, "deflate", [piece], size, replace(tuning, split_deflate_parts=8))
    start_bits = runtime.download(launched["judge_strips"][-2]).view(np.int32)[0, :, 8]
    return row, status, np.count_nonzero(start_bits != -1)


COUNTS = np.random.default_rng(7).poisson(1, 100_000).astype(np.uint16).tobytes()


@pytest.mark.parametrize("tokens_per_byte", [0, 0.3, 1.1])
def test_parts_reach_into_the_bytes_before_them_however_many_tokens_are_kept(
    runtime, monkeypatch, tokens_per_byte
):
    tuning = replace(SPLIT_DEFLATE, deflate_tokens_per_byte=tokens_per_byte)
    row, status, parts = inflate_in_parts(runtime, monkeypatch, in_small_blocks(COUNTS), len(COUNTS), tuning)
    assert (row, status) == (COUNTS, GOOD) and parts >= 7  # The stream's last block starts none.


def test_a_false_start_costs_only_the_parts_after_it(runtime, monkeypatch):
    """A stored block holds another stream, whose blocks look like the strip's own."""
    inner = in_small_blocks(COUNTS)[:20_000]
    compressor = zlib.compressobj(memLevel=5)
    head = compressor.compress(COUNTS) + compressor.flush(zlib.Z_SYNC_FLUSH)
    row = COUNTS + inner
    piece = head + deflate(inner, level=0)[2:-4] + zlib.adler32(row).to_bytes(4, "big")
    assert zlib.decompress(piece) == row
    found, status, parts = inflate_in_parts(runtime, monkeypatch, piece, len(row))
    assert (found, status) == (row, GOOD) and 4 < parts < 8


@pytest.mark.parametrize(("size", "fault"), [(100_000, cases.TOO_LONG), (200_002, cases.TOO_SHORT)])
def test_parts_that_do_not_add_up_to_the_strip(runtime, monkeypatch, size, fault):
    assert inflate_in_parts(runtime, monkeypatch, in_small_blocks(COUNTS), size)[1] == fault


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_damage_in_any_part_is_found(runtime, monkeypatch, share):
    piece = bytearray(in_small_blocks(COUNTS))
    piece[int(share * len(piece))] ^= 16
    assert inflate_in_parts(runtime, monkeypatch, bytes(piece), len(COUNTS))[1] != GOOD


def test_more_long_strips_than_blocks(runtime, monkeypatch):
    monkeypatch.setattr("relion_mc.device.gpu.decode._MOST_STREAM_THREADS", 128)
    rows = contents(9001)
    pieces = [deflate(rows[0])[:-9], *map(deflate, rows)]
    found, status = run_strips(runtime, "deflate", pieces, 9001, LONG_DEFLATE)
    assert (found[1:], status) == (rows, [cases.TOO_SHORT] + [GOOD] * len(rows))


def test_batches(runtime):
    rows = [bytes([i, i // 2, 3] * 30) for i in range(101)]
    pieces = [deflate(row) for row in rows]
    assert run_strips(runtime, "deflate", pieces, 90, Tuning(deflate_scratch_bytes=8000)) == (
        rows,
        [GOOD] * 101,
    )


def number(value, bits):
    return f"{value:0{bits}b}"[::-1]


def stream(bits, row):
    """A zlib stream from its Deflate bits, written in the order in which they are read."""
    body = int(bits[::-1], 2).to_bytes(-(-len(bits) // 8), "little")
    return b"\x78\x9c" + body + zlib.adler32(row).to_bytes(4, "big")


FIXED, DYNAMIC = "1" + number(1, 2), "1" + number(2, 2) + number(0, 14)
LITERAL_0, LENGTH_3, LENGTH_258, END_OF_BLOCK = "00110000", "0000001", "11000101", "0000000"


@all_decoders
def test_the_most_tokens_that_a_strip_can_have(runtime, tuning):
    row = bytes(1001)
    piece = stream(FIXED + (LITERAL_0 + LENGTH_3 + "00000") * 250 + LITERAL_0 + END_OF_BLOCK, row)
    assert zlib.decompress(piece) == row
    assert run_strips(runtime, "deflate", [piece] * 2, len(row), tuning) == ([row] * 2, [GOOD] * 2)


@all_decoders
def test_the_farthest_match(runtime, tuning):
    start = np.random.default_rng(3).bytes(32768)
    row = start + (start * 2)[: 258 * 140]
    stored = "0" * 8 + number(32768, 16) + number(32767, 16) + "".join(number(byte, 8) for byte in start)
    piece = stream(stored + FIXED + (LENGTH_258 + "11101" + "1" * 13) * 140 + END_OF_BLOCK, row)
    assert zlib.decompress(piece) == row
    assert run_strips(runtime, "deflate", [piece], len(row), tuning) == ([row], [GOOD])


@all_decoders
def test_the_longest_codes(runtime, tuning):
    row = b"".join(bytes([value]) * int(1.7**value) for value in range(17))
    row = bytes(np.random.default_rng(4).permutation(np.frombuffer(row, np.uint8))) * 3
    assert run_strips(runtime, "deflate", [ENCODERS["literals"](row)], len(row), tuning) == ([row], [GOOD])


ROW = bytes(4)
PADDING = "0" * 400
DAMAGED = {
    "method": (b"\x79\x94" + deflate(ROW)[2:], cases.BAD_HEADER),
    "header check": (b"\x78\x9d" + deflate(ROW)[2:], cases.BAD_HEADER),
    "dictionary": (b"\x78\xbb" + deflate(ROW)[2:], cases.BAD_HEADER),
    "block type": (stream("111", ROW), cases.BAD_HEADER),
    "stored length": (stream("1" + "0" * 7 + number(4, 16) * 2 + "0" * 32, ROW), cases.BAD_HEADER),
    "too many codes": (stream(DYNAMIC + number(1, 3) * 4 + PADDING, ROW), cases.BAD_HEADER),
    "repeat of nothing": (stream(DYNAMIC + number(1, 3) * 2 + PADDING, ROW), cases.BAD_HEADER),
    "repeat past the end": (
        stream(DYNAMIC + "000" + number(1, 3) * 2 + "000" + "1" * 40, ROW),
        cases.BAD_HEADER,
    ),
    "length symbol": (stream(FIXED + LITERAL_0 + "11000110" + PADDING, ROW), cases.BAD_CODE),
    "distance symbol": (stream(FIXED + LITERAL_0 + LENGTH_3 + "11110" + PADDING, ROW), cases.BAD_CODE),
    "distance": (stream(FIXED + LITERAL_0 + LENGTH_3 + "00001" + END_OF_BLOCK, ROW), cases.BAD_DISTANCE),
    "checksum": (stream(FIXED + LITERAL_0 * 4 + END_OF_BLOCK, b"\0\0\0\1"), cases.BAD_CHECKSUM),
    "cut checksum": (deflate(ROW)[:-1], cases.TOO_SHORT),
    "only empty blocks": (b"\x78\x9c" + b"\x02\x08\x20\x80\x00" * 50, cases.TOO_SHORT),
}


@pytest.mark.parametrize("damage", DAMAGED)
@all_decoders
def test_faults(runtime, tuning, damage):
    piece, status = DAMAGED[damage]
    with pytest.raises(zlib.error):
        zlib.decompress(piece)
    assert run_strips(runtime, "deflate", [piece, deflate(ROW)], 4, tuning)[1] == [status, GOOD]
