"""A movie's preview: one grey JPEG, with the micrograph at the left and its spectrum at the right.

The layout is in the JPEG's comment. The PDF report embeds the file as it is.
"""

import functools
import json
from dataclasses import dataclass

import numpy as np

PREVIEW_SUFFIX = "_preview.jpg"
JPEG_QUALITY = 70
JPEG_BLOCK_PX = 8
MAX_SPECTRUM_PX = 512
SHOWN_PART_OF_NYQUIST = 0.75
BACKGROUND_RINGS = 12  # Half the width of the running mean that stands for the background.
CENTRE_RINGS = 5  # Left out when the contrast is set.
CONTRAST_DEVIATIONS = 2.5
ROUNDING_ERROR = 1e-6
# The rotational average is stretched no further than this many times its noise, which would look like rings.
NOISE_DEVIATIONS = 4.0
_COMMENT_MARKER = b"\xff\xfe"
_COMMENT_START = b"relion_mc preview 1 "


@dataclass(frozen=True)
class Preview:
    """A preview file and its layout. Both pictures start at the top row.

    Attributes:
        jpeg: The whole file.
        shape: (height, width) of the whole image.
        micrograph_shape: (height, width) of the micrograph, at the left edge.
        spectrum_size: Side of the spectrum, at the right edge; 0 if there is none.
        edge_angstrom: Resolution at the middle of the spectrum's edges; 0 if unknown.
    """

    jpeg: bytes
    shape: tuple[int, int]
    micrograph_shape: tuple[int, int]
    spectrum_size: int
    edge_angstrom: float


@np.errstate(all="ignore")  # Blank or broken images come out grey.
def encode_preview(
    thumbnail: np.ndarray, spectrum: np.ndarray | None, spectrum_pixel_size_angstrom: float = 0.0
) -> bytes:
    """Encode a (y, x) thumbnail and a square amplitude spectrum with its origin at the centre."""
    import imagecodecs

    rings, part_of_nyquist = np.zeros((0, 0), np.uint8), 1.0
    if spectrum is not None and len(spectrum) >= 8 * CENTRE_RINGS:
        rings, part_of_nyquist = _thon_rings(spectrum)
    (height, width), size = thumbnail.shape, len(rings)
    left = width + (-width % JPEG_BLOCK_PX if size else 0)
    image = np.full((max(height, size), left + size), 128, np.uint8)
    image[:height, :width] = _grey(thumbnail, thumbnail[::3, ::3])
    image[:size, left:] = rings
    jpeg = bytes(imagecodecs.jpeg8_encode(image, level=JPEG_QUALITY, optimize=False))

    edge_angstrom = round(2 * float(spectrum_pixel_size_angstrom) / part_of_nyquist, 3)
    comment = _COMMENT_START + json.dumps([image.shape, thumbnail.shape, size, edge_angstrom]).encode()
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
        shape, micrograph_shape, size, edge_angstrom = json.loads(jpeg[start + len(_COMMENT_START) : end])
        return Preview(jpeg, tuple(shape), tuple(micrograph_shape), size, edge_angstrom)
    except (ValueError, TypeError):
        return None


def _grey(
    values: np.ndarray, sample: np.ndarray, deviations: float = CONTRAST_DEVIATIONS, least: float = 0.0
) -> np.ndarray:
    """Map to 0-255, with the mean of `sample` at mid grey. Its deviation counts as at least `least`."""
    mean, deviation = float(sample.mean()), max(float(sample.std()), least)
    if not ROUNDING_ERROR * abs(mean) < deviation < np.inf:
        return np.full(values.shape, 128, np.uint8)
    scaled = (values - np.float32(mean)) * np.float32(128 / (deviations * deviation))
    scaled += 128
    return np.clip(scaled, 0, 255, out=scaled).astype(np.uint8)


@functools.lru_cache(maxsize=4)
def _left_half_rings(radius: int) -> tuple[np.ndarray, np.ndarray]:
    """The ring of each (y, x) pixel left of the origin, and the number of pixels in each ring."""
    y, x = np.ogrid[-radius:radius, -radius:0]
    ring = np.rint(np.hypot(y, x)).astype(np.intp) - 1
    return ring, np.maximum(np.bincount(ring.ravel()), 1)


def _thon_rings(spectrum: np.ndarray) -> tuple[np.ndarray, float]:
    """A spectrum's middle over its smooth background, and how far towards Nyquist that reaches.

    The right half, which only mirrors the left, shows the rotational average.
    """
    centre, step = len(spectrum) // 2, -(-len(spectrum) // MAX_SPECTRUM_PX)
    radius = int(centre * SHOWN_PART_OF_NYQUIST) // step
    reach = radius * step
    half = spectrum[centre - reach : centre + reach, centre - reach : centre]
    if step > 1:
        half = half.reshape(2 * radius, step, radius, step).mean(axis=(1, 3))
    half = np.ascontiguousarray(half, np.float32)
    ring, counts = _left_half_rings(radius)
    profile = np.fmax(np.bincount(ring.ravel(), half.ravel()) / counts, 1e-30)
    flattening = np.exp(-_running_mean(np.log(profile)))
    flat, flat_profile = half * flattening.astype(np.float32).take(ring), profile * flattening
    sample = flat[::3, :-CENTRE_RINGS:3]
    left, least = _grey(flat, sample), NOISE_DEVIATIONS * float(sample.std()) / counts[radius // 2] ** 0.5
    right = _grey(flat_profile, flat_profile[2 * CENTRE_RINGS : radius], 2.0, least).take(ring)
    return np.hstack([left, right[:, ::-1]]), reach / centre


def _running_mean(values: np.ndarray) -> np.ndarray:
    """A centred mean whose window narrows towards the ends, so that it follows the central peak."""
    index = np.arange(len(values))
    reach = np.minimum(np.minimum(index // 2, index[::-1]), BACKGROUND_RINGS)
    sums = np.concatenate([[0], np.cumsum(values)])
    return (sums[index + reach + 1] - sums[index - reach]) / (2 * reach + 1)
