"""A movie's preview: one grey JPEG, with the micrograph at the left and its spectrum at the right.

The layout is in the JPEG's comment. The page and the PDF use the file as it is.
"""

import json
import zlib
from dataclasses import dataclass

import numpy as np

from relion_mc.report.spectrum_picture import CENTRE_RINGS, fit_picture, grey, rings_picture

PREVIEW_SUFFIX = "_preview.jpg"
JPEG_QUALITY = 70
JPEG_BLOCK_PX = 8
_COMMENT_MARKER = b"\xff\xfe"
_COMMENT_START = b"relion_mc preview 1 "


@dataclass(frozen=True)
class Preview:
    """The layout of a preview file. Both pictures start at the top row.

    Attributes:
        shape: (height, width) of the whole image.
        micrograph_shape: (height, width) of the micrograph, at the left edge.
        spectrum_size: Side of the spectrum, at the right edge; 0 if there is none.
        edge_angstrom: Resolution at the middle of the spectrum's edges; 0 if unknown.
        fit_checksum: Of the CTF fit's image, if the spectrum shows one. A later fit may have replaced that.
    """

    shape: tuple[int, int]
    micrograph_shape: tuple[int, int]
    spectrum_size: int
    edge_angstrom: float
    fit_checksum: int | None = None


def fit_checksum(diagnostic: np.ndarray) -> int:
    """A number that tells one CTF fit's (y, x) diagnostic image from another's."""
    return zlib.crc32(diagnostic[::3, ::3].astype("<f4").tobytes())


@np.errstate(all="ignore")  # Blank or broken images come out grey.
def encode_preview(
    thumbnail: np.ndarray,
    spectrum: np.ndarray | None,
    spectrum_pixel_size_angstrom: float = 0.0,
    fitted: bool = False,
) -> bytes:
    """Encode a (y, x) thumbnail and a square amplitude spectrum with its origin at the centre.

    With `fitted`, the spectrum is a CTF fit's diagnostic image, in CTFFIND's layout.
    """
    import imagecodecs

    rings, part_of_nyquist = np.zeros((0, 0), np.uint8), 1.0
    if spectrum is not None and len(spectrum) >= 8 * CENTRE_RINGS:
        draw = fit_picture if fitted else rings_picture
        rings, part_of_nyquist = draw(spectrum, spectrum_pixel_size_angstrom)
    (height, width), size = thumbnail.shape, len(rings)
    left = width + (-width % JPEG_BLOCK_PX if size else 0)
    image = np.full((max(height, size), left + size), 128, np.uint8)
    if thumbnail.size:
        image[:height, :width] = grey(thumbnail, thumbnail[::3, ::3])
    image[:size, left:] = rings
    jpeg = bytes(imagecodecs.jpeg8_encode(image, level=JPEG_QUALITY, optimize=False))

    edge_angstrom = round(2 * float(spectrum_pixel_size_angstrom) / part_of_nyquist, 3)
    layout = [image.shape, thumbnail.shape, size, edge_angstrom]
    if fitted and spectrum is not None:
        layout.append(fit_checksum(spectrum))
    comment = _COMMENT_START + json.dumps(layout).encode()
    header_end = 4 + int.from_bytes(jpeg[4:6])
    return b"".join(
        [jpeg[:header_end], _COMMENT_MARKER, (len(comment) + 2).to_bytes(2), comment, jpeg[header_end:]]
    )


def decode_preview(jpeg: bytes) -> Preview | None:
    """The layout of a preview file, or None if it is cut short or is not one of ours."""
    start = jpeg.find(_COMMENT_START, 0, 256)
    if start < 0 or not jpeg.endswith(b"\xff\xd9"):
        return None
    end = start - 2 + int.from_bytes(jpeg[start - 2 : start])
    try:
        shape, micrograph_shape, *rest = json.loads(jpeg[start + len(_COMMENT_START) : end])
        return Preview(tuple(shape), tuple(micrograph_shape), *rest)
    except (ValueError, TypeError):
        return None
