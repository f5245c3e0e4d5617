"""The detector's response: the mean of many movies, filtered down to what two halves of them share."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from relion_mc.detector.blocks import between_blocks, blurred
from relion_mc.detector.common_power import (
    KEEP_SIGMAS,
    TAPER_FRACTION,
    Halves,
    TileGrid,
    common_share,
    excess_sigmas,
    power_of,
    tile_grid,
)
from relion_mc.detector.sums import tile_side_px
from relion_mc.formats.source import for_each

# The shading is the mean under a Gaussian of this width: too smooth to matter to the alignment.
SHADING_SIGMA_BLOCKS = 6.0
LEAST_SHADING = 0.05


def filtered_response(
    whole: Halves, usual_share: np.ndarray, threads: int, *, own: bool = False
) -> np.ndarray:
    """The (y, x) float32 response, relative to the shading. `usual_share` is that of `CommonPower`.

    A share s of the power is kept with the weight s, which leaves the least error (Wiener's filter).
    The movies that were summed have their `own` noise in the mean, and that weight would leave them a
    pattern of negative power. For them the weight is 1 - sqrt(1 - s), which leaves none.
    """
    height, width = whole.sums[0].shape
    side = tile_side_px((height, width))
    grid, overlap = tile_grid(side), int(side * TAPER_FRACTION)
    step = side - overlap
    rows, columns = (math.ceil((size + overlap) / step) for size in (height, width))
    # Beyond the frame the tiles see its mirror image.
    row_of, column_of = (
        np.pad(np.arange(size), (overlap, count * step - size), "symmetric")
        for size, count in ((height, rows), (width, columns))
    )
    shading = blurred(whole.brightness, SHADING_SIGMA_BLOCKS)

    def cut(band: np.ndarray) -> np.ndarray:
        return sliding_window_view(band, side, axis=1)[:, ::step].swapaxes(0, 1)

    def filter_row(row: int) -> np.ndarray:
        held = row_of[row * step : row * step + side]
        mean, noise = whole.mean_and_noise(*(half[held].take(column_of, axis=1) for half in whole.sums))
        smooth = between_blocks(shading, held, column_of)
        detail = cut(mean - smooth)
        spectra = grid.spectra(detail)
        share = _share(grid, power_of(spectra), power_of(grid.spectra(cut(noise))), usual_share)
        weights = 1 - np.sqrt(1 - share) if own else share
        # The spectra lack each tile's mean, which takes the weight of the lowest cell.
        means = detail.mean(axis=(1, 2)) * weights[:, 0]
        tiles = (grid.tiles(spectra * weights) + means[:, None, None] * grid.taper) * grid.taper
        band = np.zeros(smooth.shape, np.float32)
        for column, tile in enumerate(tiles):
            band[:, column * step : column * step + side] += tile
        return (band / np.maximum(smooth, np.float32(LEAST_SHADING)))[:, overlap : overlap + width]

    response = np.ones((len(row_of), width), np.float32)
    for row, band in enumerate(for_each(filter_row, rows, threads)):
        response[row * step : row * step + side] += band
    return response[overlap : overlap + height]


def _share(grid: TileGrid, power: np.ndarray, noise: np.ndarray, usual_share: np.ndarray) -> np.ndarray:
    """(tile, coefficient) common share: the usual one, but in cells where a tile clearly has more."""
    sizes = grid.sizes(grid.cell_starts)
    unexplained, noise = (
        np.add.reduceat(p, grid.cell_starts, axis=1) for p in (power * (1 - usual_share), noise)
    )
    more = common_share(unexplained, noise) * (excess_sigmas(unexplained, noise, sizes) > KEEP_SIGMAS)
    return usual_share + (1 - usual_share) * np.repeat(more, sizes, axis=1)
