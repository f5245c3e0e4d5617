"""Simple shapes on the host, from which specimens, beams and detectors are drawn."""

from collections.abc import Iterator

import numpy as np


def depth_beyond_line_px(
    shape: tuple[int, ...], share: float, angle: float, margin_px: int = 0
) -> np.ndarray:
    """(y, x) distance beyond a straight line that cuts off `share` of the frame, towards `angle`.

    The frame is `shape` less a margin on all sides.
    """
    y, x = (np.arange(side, dtype=np.float32) for side in shape)
    along = y[:, None] * np.float32(np.sin(angle)) + x * np.float32(np.cos(angle))
    frame = along[margin_px : shape[0] - margin_px : 4, margin_px : shape[1] - margin_px : 4]
    return along - np.float32(np.quantile(frame, 1 - share))


def soft_step(depth: np.ndarray) -> np.ndarray:
    """Rises from 0 to 1 as `depth` passes from about -1 to 1."""
    return 0.5 + 0.5 * np.tanh(depth)


def windows(
    image: np.ndarray, centres_px: np.ndarray, reach_px: float
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each (x, y) centre, a view of the image around it, and its pixels' x and y from the centre."""
    for centre_x, centre_y in centres_px:
        top, bottom = np.clip([centre_y - reach_px, centre_y + reach_px + 1], 0, image.shape[0]).astype(int)
        left, right = np.clip([centre_x - reach_px, centre_x + reach_px + 1], 0, image.shape[1]).astype(int)
        y, x = np.ogrid[top:bottom, left:right]
        yield image[top:bottom, left:right], x - centre_x, y - centre_y


def darken_by_balls(image: np.ndarray, centres_px: np.ndarray, radius_px: float, depth: float) -> None:
    """Multiply the image by the transmission of balls that take `depth` of the beam at their centres."""
    for window, x, y in windows(image, centres_px, radius_px + 2):
        distance = np.hypot(x, y)
        # The mean over a pixel's width keeps the rim from aliasing.
        rings = (distance[..., None] + np.linspace(-0.5, 0.5, 5)) / radius_px
        window *= 1 - depth * np.sqrt(np.maximum(1 - rings**2, 0)).mean(axis=-1)


def scatter_px(shape: tuple[int, ...], number: int, rng: np.random.Generator) -> np.ndarray:
    """Random (point, xy) positions in the middle 80 % of an image."""
    return rng.uniform(0.1, 0.9, (number, 2)) * shape[::-1]
