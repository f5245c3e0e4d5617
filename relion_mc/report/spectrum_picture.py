"""Grey pictures of a spectrum: its Thon rings beside their rotational average, or beside their fit."""

import functools

import numpy as np

MAX_SPECTRUM_PX = 512
# Well past the ring of crystalline ice at 3.7 A. Finer pixels would shrink the rings to a blur.
FINEST_SHOWN_ANGSTROM = 3.0
BACKGROUND_RINGS = 12  # Half the width of the running mean that stands for the background.
CENTRE_RINGS = 5  # Left out when the contrast is set.
CONTRAST_DEVIATIONS = 2.5
ROUNDING_ERROR = 1e-6
# The rotational average of noise is itself a set of rings. So it is shown only where its power, over the
# rings this near, is more than NOISE_POWERS times what noise would give.
NEARBY_RINGS = 8
NOISE_POWERS = 2.5


def grey(
    values: np.ndarray, sample: np.ndarray, deviations: float = CONTRAST_DEVIATIONS, least: float = 0.0
) -> np.ndarray:
    """Map to 0-255, with the mean of `sample` at mid grey. Its deviation counts as at least `least`."""
    mean, deviation = float(sample.mean()), max(float(sample.std()), least)
    if not ROUNDING_ERROR * abs(mean) < deviation < np.inf:
        return np.full(values.shape, 128, np.uint8)
    scaled = (values - np.float32(mean)) * np.float32(128 / (deviations * deviation))
    scaled += 128
    return np.clip(scaled, 0, 255, out=scaled).astype(np.uint8)


def rings_picture(spectrum: np.ndarray, pixel_size_angstrom: float) -> tuple[np.ndarray, float]:
    """A spectrum's middle over its smooth background, and how far towards Nyquist that reaches.

    The right half, which only mirrors the left, shows the rotational average.
    """
    middle, part_of_nyquist = _shown_part(spectrum, pixel_size_angstrom)
    radius = len(middle) // 2
    half = np.ascontiguousarray(middle[:, :radius], np.float32)
    ring, counts = _left_half_rings(radius)
    profile = np.fmax(np.bincount(ring.ravel(), half.ravel()) / counts, 1e-30)
    flattening = np.exp(-_running_mean(np.log(profile), BACKGROUND_RINGS))
    flat = half * flattening.astype(np.float32).take(ring)
    sample = flat[::3, :-CENTRE_RINGS:3]
    noise_variance = max(float(sample.var()), ROUNDING_ERROR) / counts
    rings = _above_noise(profile * flattening - 1, noise_variance)
    noise = float(noise_variance[radius // 2]) ** 0.5
    right = grey(rings, rings[2 * CENTRE_RINGS : radius], 2.0, 2 * noise).take(ring)
    return np.hstack([grey(flat, sample), right[:, ::-1]]), part_of_nyquist


def fit_picture(diagnostic: np.ndarray, pixel_size_angstrom: float) -> tuple[np.ndarray, float]:
    """The middle of a diagnostic image in CTFFIND's layout, and how far towards Nyquist that reaches.

    The model fills the first rows' left half. Their right half holds a rotational average, which has rings
    even for noise, and is replaced by the spectrum from the opposite side.
    """
    middle, part_of_nyquist = _shown_part(diagnostic, pixel_size_angstrom)
    radius, picture = len(middle) // 2, middle.astype(np.float32)
    picture[1:radius, radius:] = middle[:radius:-1, radius:0:-1]
    picture[0, radius:] = picture[1, radius:]
    model, picture = middle[:radius, :radius], _smoothed(picture)
    shown = grey(picture, picture[radius + CENTRE_RINGS :: 3, ::3])
    shown[:radius, :radius] = grey(model, model[::3, ::3])
    return shown, part_of_nyquist


def _smoothed(image: np.ndarray) -> np.ndarray:
    """A 3 x 3 binomial blur, times 16. It takes more from the noise than from the rings."""
    padded = np.pad(image, 1, "edge")
    rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    return rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]


def _shown_part(spectrum: np.ndarray, pixel_size_angstrom: float) -> tuple[np.ndarray, float]:
    """The square of even side about the origin that is shown, and its reach as a part of Nyquist."""
    centre = len(spectrum) // 2
    wanted = min(2 * pixel_size_angstrom / FINEST_SHOWN_ANGSTROM, 1.0) if pixel_size_angstrom > 0 else 1.0
    reach = max(int(centre * wanted), 4 * CENTRE_RINGS)
    step = -(-2 * reach // MAX_SPECTRUM_PX)
    reach -= reach % step
    middle = spectrum[centre - reach : centre + reach, centre - reach : centre + reach]
    if step > 1:
        side = len(middle) // step
        middle = middle.reshape(side, step, side, step).mean(axis=(1, 3))
    return middle, reach / centre


@functools.lru_cache(maxsize=4)
def _left_half_rings(radius: int) -> tuple[np.ndarray, np.ndarray]:
    """The ring of each (y, x) pixel left of the origin, and the number of pixels in each ring."""
    y, x = np.ogrid[-radius:radius, -radius:0]
    ring = np.rint(np.hypot(y, x)).astype(np.intp) - 1
    return ring, np.maximum(np.bincount(ring.ravel()), 1)


def _above_noise(profile: np.ndarray, noise_variance: np.ndarray) -> np.ndarray:
    """A profile of zero mean, faded out where it is no stronger than its noise."""
    window = np.full(2 * NEARBY_RINGS + 1, 1 / (2 * NEARBY_RINGS + 1))
    power = np.convolve(profile**2 / noise_variance, window, "same")
    return profile * np.clip(power / NOISE_POWERS - 1, 0, 1)


def _running_mean(values: np.ndarray, half_width: int) -> np.ndarray:
    """A centred mean whose window narrows towards the ends, so that it follows the central peak."""
    index = np.arange(len(values))
    reach = np.minimum(np.minimum(index // 2, index[::-1]), half_width)
    sums = np.concatenate([[0], np.cumsum(values)])
    return (sums[index + reach + 1] - sums[index - reach]) / (2 * reach + 1)
