"""STAR loops of numbers, formatted and read as whole arrays."""

from collections.abc import Sequence

import numpy as np

from relion_mc.formats import star


def read_columns(table: star.Table, labels: Sequence[str]) -> np.ndarray:
    """Columns of finite numbers: (row, label) float64."""
    return np.array([table.numbers(label) for label in labels]).T.copy()


def format_loop(name: str, labels: tuple[str, ...], *columns: tuple[np.ndarray, int]) -> str:
    """A block of numbers, from (row,) or (row, column) arrays that each come with their decimals."""
    rows = len(columns[0][0])
    if rows == 0:
        return ""
    parts = [_format_numbers(values.ravel(), decimals).reshape(rows, -1) for values, decimals in columns]
    body = np.hstack([*parts, np.full((rows, 1), ord("\n"), np.uint8)]).tobytes().decode()
    return star.block_heading(name) + star.loop_heading(labels) + body + "\n"


def _format_numbers(values: np.ndarray, decimals: int) -> np.ndarray:
    """Right-aligned fixed-point text, a digit at a time for all values: (value, character) uint8."""
    scaled = np.rint(values.astype(np.float64) * 10**decimals).astype(np.int64)
    rest = np.abs(scaled)
    digits = max(len(str(rest.max())), decimals + 1)
    text = np.full((digits + 2, len(values)), ord(" "), np.uint8)
    lengths = np.full(len(values), decimals + 1)
    for place in range(digits):
        higher = rest // 10
        text[-1 - place] = rest - 10 * higher + ord("0")
        if place > decimals:
            text[-1 - place, rest == 0] = ord(" ")
            lengths += rest > 0
        rest = higher
    negative = np.flatnonzero(scaled < 0)
    text[-1 - lengths[negative], negative] = ord("-")
    return (np.insert(text, len(text) - decimals, ord("."), axis=0) if decimals else text).T
