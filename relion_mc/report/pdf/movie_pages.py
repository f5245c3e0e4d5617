"""The PDF report's pages of single movies: the micrograph with local tracks, the track, the spectrum.

Tracks show the specimen's motion, the negative of the shifts. As in RELION's viewer, y runs down.
"""

import math
from collections.abc import Sequence

import numpy as np

from relion_mc.report.pdf.axes import Axes, round_up
from relion_mc.report.pdf.contents import MovieDetail, MovieRow
from relion_mc.report.pdf.sheet import (
    BLACK,
    BLUE,
    GREY,
    LEFT,
    ORANGE,
    RED,
    RIGHT,
    TOP,
    WHITE,
    WIDTH,
    YELLOW,
    Box,
    Sheet,
)
from relion_mc.report.preview import Preview, decode_preview

MOVIES_PER_PAGE = 4
PITCH = 188.0
PANEL = 150.0
MICROGRAPH_WIDTH = 190.0
TRACKS_PER_AXIS = 5
MAX_TRACK_POINTS = 16
MIN_TRACK_REACH_ANGSTROM = 1.0  # Smaller motion is drawn small, rather than enlarged to look alarming.
LEGEND = (
    "Micrograph with local motion (yellow, enlarged); whole-frame motion in Å; spectrum and its rotational "
    "average. Tracks start at the red dot; y runs down."
)
MODELS = {"local": "local motion corrected", "global": "whole frames aligned", "none": "plain sum"}


def draw_movies(sheet: Sheet, movies: Sequence[tuple[int, MovieRow, MovieDetail | str]]) -> None:
    """Draw movies, each given as its number in the list, its row, and its detail or why there is none."""
    for position, (number, row, detail) in enumerate(movies):
        if position % MOVIES_PER_PAGE == 0:
            sheet.new_page()
            sheet.text(LEFT, TOP + 6, LEGEND, 7, GREY)
        top = TOP - position % MOVIES_PER_PAGE * PITCH
        _draw_caption(sheet, top, number, row)
        y = top - 25 - PANEL
        if isinstance(detail, str):
            sheet.text(LEFT, top - 40, f"Its record could not be read: {detail}", 8, GREY, max_width=WIDTH)
            continue
        preview = decode_preview(detail.preview or b"")
        _draw_micrograph(sheet, Box(LEFT, y, MICROGRAPH_WIDTH, PANEL), number, detail, preview)
        _draw_track(sheet, Box(RIGHT - 2 * PANEL - 10, y, PANEL, PANEL), detail)
        if preview and preview.spectrum_size:
            _draw_spectrum(sheet, Box(RIGHT - PANEL, y, PANEL, PANEL), number, detail.preview or b"", preview)


def _draw_caption(sheet: Sheet, top: float, number: int, row: MovieRow) -> None:
    sheet.bookmark(f"{number}: {row.name}", top)
    colour = RED if row.flagged else ORANGE if row.reason else BLACK
    figures = f"motion {row.total_px:.1f} px (early {row.early_px:.1f}, late {row.late_px:.1f})"
    if math.isfinite(row.score):
        figures += f", score {row.score:.3g}"
    verdict = ["FLAGGED" if row.flagged else "", MODELS.get(row.model, ""), row.reason]
    sheet.text(LEFT, top - 11, f"{number}   {row.name}", 8.5, colour, bold=True, max_width=WIDTH - 195)
    sheet.text(RIGHT, top - 11, figures, 7.5, align="right")
    sheet.text(LEFT, top - 21, ": ".join(filter(None, verdict)), 7.5, colour, max_width=WIDTH)


def _draw_micrograph(
    sheet: Sheet, room: Box, number: int, detail: MovieDetail, preview: Preview | None
) -> None:
    height_px, width_px = detail.motion.frame_shape
    points_per_px = min(room.width / width_px, room.height / height_px)
    width, height = width_px * points_per_px, height_px * points_per_px
    box = Box(room.x, room.top - height, width, height)
    if preview:
        _draw_part(sheet, box, number, detail.preview or b"", preview, 0, preview.micrograph_shape)
    else:
        sheet.polygons(
            np.array([[box[:2], (box.right, box.y), (box.right, box.top), (box.x, box.top)]]), GREY
        )
        sheet.text(box.x + 3, box.y + 3, "no preview", 6.5, WHITE)
    field_nm = np.array([width_px, height_px]) * detail.pixel_size_angstrom / 10
    note = "{:.0f} × {:.0f} nm".format(*field_nm) + _draw_local_tracks(sheet, box, detail)
    sheet.text(box.x, box.y - 8, note, 6.5, GREY)


def _draw_local_tracks(sheet: Sheet, box: Box, detail: MovieDetail) -> str:
    """Draw the local motion on a grid over the micrograph, and return a note on its scale."""
    height_px, width_px = detail.motion.frame_shape
    centres = (np.arange(TRACKS_PER_AXIS) + 0.5) / TRACKS_PER_AXIS
    grid_px = np.stack(np.meshgrid(centres * width_px, centres * height_px), axis=-1).reshape(-1, 2)
    motion_px = -np.nan_to_num(detail.motion.local_shifts_px(grid_px), posinf=0, neginf=0)
    longest_angstrom = float(np.linalg.norm(motion_px, axis=-1).max(initial=0)) * detail.pixel_size_angstrom
    if not longest_angstrom:
        return ""
    reach_px = max(longest_angstrom, MIN_TRACK_REACH_ANGSTROM) / detail.pixel_size_angstrom
    enlargement = round_up(min(height_px, width_px) / TRACKS_PER_AXIS / reach_px / 2.5)
    frames = np.unique((np.linspace(0, 1, MAX_TRACK_POINTS) ** 1.5 * (len(motion_px) - 1)).round()).astype(
        int
    )
    tracks_px = (grid_px + enlargement * motion_px[frames]).transpose(2, 1, 0)
    tracks = Axes(box, (0, width_px), (height_px, 0)).place(*tracks_px)
    with sheet.clipped(box):
        sheet.lines(tracks, YELLOW, 1.1)
        sheet.dots(tracks[:, 0], RED, 2.2)
    return f"; local motion up to {longest_angstrom:.1f} Å, drawn × {enlargement:g}"


def _draw_track(sheet: Sheet, box: Box, detail: MovieDetail) -> None:
    track = -np.nan_to_num(detail.motion.global_px, posinf=0, neginf=0) * detail.pixel_size_angstrom
    low, high = track.min(axis=0, initial=0), track.max(axis=0, initial=0)
    x, y = (low + high) / 2
    reach = max(0.56 * float((high - low).max()), MIN_TRACK_REACH_ANGSTROM)
    axes = Axes(box, (x - reach, x + reach), (y + reach, y - reach))
    axes.draw(sheet)
    points = axes.place(*track.T)
    sheet.lines(points[None], BLUE, 0.7)
    sheet.dots(points, BLUE, 2.2)
    sheet.dots(points[:1], RED, 4.5)


def _draw_spectrum(sheet: Sheet, box: Box, number: int, jpeg: bytes, preview: Preview) -> None:
    size = preview.spectrum_size
    _draw_part(sheet, box, number, jpeg, preview, preview.shape[1] - size, (size, size))
    if preview.edge_angstrom:
        sheet.text(
            box.right, box.y - 8, f"{preview.edge_angstrom:.1f} Å at the edge", 6.5, GREY, align="right"
        )


def _draw_part(
    sheet: Sheet, box: Box, number: int, jpeg: bytes, preview: Preview, left_px: int, shape: tuple[int, int]
) -> None:
    """Fill `box` with the part of the preview that starts at column `left_px` and has this shape."""
    scale_x, scale_y = box.width / shape[1], box.height / shape[0]
    height, width = preview.shape[0] * scale_y, preview.shape[1] * scale_x
    with sheet.clipped(box):
        sheet.picture(jpeg, number, Box(box.x - left_px * scale_x, box.top - height, width, height))
