import zlib

import imagecodecs
import numpy as np
import pytest

from relion_mc.device.gpu.decode import Tuning
from tests.decoders import cases
from tests.decoders.cases import GOOD, deflate, run_strips

ENCODERS = {
    "zlib": deflate,
    "libdeflate": imagecodecs.deflate_encode,
    "stored": lambda row: deflate(row, level=0),
    "fixed": lambda row: deflate(row, strategy=zlib.Z_FIXED),
    "literals": lambda row: deflate(row, strategy=zlib.Z_HUFFMAN_ONLY),
    "runs": lambda row: deflate(row, strategy=zlib.Z_RLE),
    "many blocks": lambda row: deflate(row, flush_every=701),
}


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
def test_every_kind_of_block(runtime, encoder):
    rows = contents(7421)
    pieces = [ENCODERS[encoder](row) for row in rows]
    assert run_strips(runtime, "deflate", pieces, 7421) == (rows, [GOOD] * len(rows))


@pytest.mark.parametrize("size", [8192, 46 << 10, 90_001])
def test_strips_that_fill_the_window_or_slide_it(runtime, size):
    rows = [*contents(size), (np.random.default_rng(2).bytes(32_500) * 3)[:size]]
    pieces = [deflate(row) for row in rows]
    assert run_strips(runtime, "deflate", pieces, size) == (rows, [GOOD] * len(rows))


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


def test_the_most_tokens_that_a_strip_can_have(runtime):
    row = bytes(1001)
    piece = stream(FIXED + (LITERAL_0 + LENGTH_3 + "00000") * 250 + LITERAL_0 + END_OF_BLOCK, row)
    assert zlib.decompress(piece) == row
    assert run_strips(runtime, "deflate", [piece] * 2, len(row)) == ([row] * 2, [GOOD] * 2)


def test_the_farthest_match(runtime):
    start = np.random.default_rng(3).bytes(32768)
    row = start + (start * 2)[: 258 * 140]
    stored = "0" * 8 + number(32768, 16) + number(32767, 16) + "".join(number(byte, 8) for byte in start)
    piece = stream(stored + FIXED + (LENGTH_258 + "11101" + "1" * 13) * 140 + END_OF_BLOCK, row)
    assert zlib.decompress(piece) == row
    assert run_strips(runtime, "deflate", [piece], len(row)) == ([row], [GOOD])


def test_the_longest_codes(runtime):
    row = b"".join(bytes([value]) * int(1.7**value) for value in range(17))
    row = bytes(np.random.default_rng(4).permutation(np.frombuffer(row, np.uint8))) * 3
    assert run_strips(runtime, "deflate", [ENCODERS["literals"](row)], len(row)) == ([row], [GOOD])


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
def test_faults(runtime, damage):
    piece, status = DAMAGED[damage]
    with pytest.raises(zlib.error):
        zlib.decompress(piece)
    assert run_strips(runtime, "deflate", [piece, deflate(ROW)], 4)[1] == [status, GOOD]
