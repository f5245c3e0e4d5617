"""The diagnostic image, in CTFFIND's layout: the spectrum, with the model and the ring average beside it."""

import numpy as np

from relion_mc.ctf.curves import running_mean
from relion_mc.ctf.diagnostics.profiles import MEAN_ABS_SINE, SPREAD_ABS_SINE
from relion_mc.device.polar import half_plane

# Values are in standard deviations of the spectrum at that radius, up to this many.
LIMIT = 2.5
RING_CONTRAST = 1.2


def diagnostic_image(
    standard: np.ndarray, phases: np.ndarray, equivalent_px: np.ndarray, average: np.ndarray, side: int
) -> np.ndarray:
    """A (side, side) float32 image with zero frequency at its centre.

    The first three are half spectra: the flattened amplitudes, the model's phase, and the radius at which
    each pixel reads the ring `average`. The model fills the low-x, low-y quadrant and the average the
    high-x, low-y one.
    """
    size, middle = len(standard), len(standard) // 2
    radius = np.sqrt(half_plane(size).radius_squared).astype(np.intp)
    squares, counts = np.bincount(radius, standard.ravel() ** 2), np.bincount(radius)
    deviation = np.sqrt(running_mean(squares, size // 32) / running_mean(counts, size // 32)) + 1e-12
    spectrum = standard / deviation.astype(np.float32)[radius].reshape(standard.shape)

    def as_rings(values: np.ndarray) -> np.ndarray:
        return (values - MEAN_ABS_SINE) * (RING_CONTRAST / SPREAD_ABS_SINE)

    image = np.empty((size, size), np.float32)
    image[middle:, middle:] = spectrum[middle:, :middle]
    image[middle:, :middle] = spectrum[middle:0:-1, middle:0:-1]
    image[:middle, middle:] = as_rings(
        np.interp(equivalent_px[:middle, :middle], np.arange(len(average)), average)
    )
    opposite_rows = np.minimum(np.arange(size, middle, -1), size - 1)
    image[:middle, :middle] = as_rings(np.abs(np.sin(phases[opposite_rows, middle:0:-1])))
    if side != size:
        nearest = np.minimum(np.rint(np.arange(side) * size / side).astype(np.intp), size - 1)
        image = image[np.ix_(nearest, nearest)]
    return image.clip(-LIMIT, LIMIT)
