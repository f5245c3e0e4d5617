"""A4 pages to draw on with reportlab, in points from the lower left corner."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
from reportlab import rl_config
from reportlab.lib.pagesizes import A4
from reportlab.pdfbase.pdfmetrics import stringWidth
from reportlab.pdfgen.canvas import Canvas

from relion_mc.version import __version__

Colour = tuple[float, float, float]
BLACK, GREY, PALE, WHITE = (0.0, 0.0, 0.0), (0.4, 0.4, 0.4), (0.88, 0.88, 0.88), (1.0, 1.0, 1.0)
BLUE, PALE_BLUE, YELLOW = (0.0, 0.4, 0.7), (0.76, 0.86, 0.95), (1.0, 0.9, 0.0)
RED, ORANGE = (0.8, 0.1, 0.1), (0.8, 0.45, 0.0)
LEFT, RIGHT, BOTTOM, TOP = 36.0, A4[0] - 36, 40.0, A4[1] - 36
WIDTH = RIGHT - LEFT
FONT, BOLD_FONT = "Helvetica", "Helvetica-Bold"
STEPS_PER_POINT = 50
MAX_TEXT_CHARACTERS = 400
MAX_FOLDERS = 20


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def top(self) -> float:
        return self.y + self.height


@dataclass(frozen=True)
class _Jpeg:
    """An image that reportlab embeds as it is. Given its own ImageReader, it would decode the file."""

    data: bytes
    name: str

    def jpeg_fh(self) -> BinaryIO:
        return io.BytesIO(self.data)

    def __str__(self) -> str:
        return ascii(self.name)


class Sheet:
    """Text, pictures and lines on numbered pages.

    Lines and dots come as arrays and are formatted in one step, many times faster than point by point.
    """

    def __init__(self, canvas: Canvas, title: str) -> None:
        self._canvas, self._title = canvas, title
        self._pages = self._bookmarks = 0

    def new_page(self) -> None:
        if self._pages:
            self._canvas.showPage()
        self._pages += 1
        self.text(LEFT, 22, f"relion_mc {__version__}   {self._title}", 7, GREY, max_width=WIDTH - 40)
        self.text(RIGHT, 22, str(self._pages), 7, GREY, align="right")

    def bookmark(self, title: str, y: float) -> None:
        self._bookmarks += 1
        key = str(self._bookmarks)
        self._canvas.bookmarkHorizontalAbsolute(key, y)
        self._canvas.addOutlineEntry(title.encode(errors="backslashreplace").decode(), key)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: float = 8,
        colour: Colour = BLACK,
        *,
        bold: bool = False,
        align: Literal["left", "centre", "right"] = "left",
        max_width: float | None = None,
    ) -> None:
        """One line of text, shortened in the middle if it is wider than `max_width`."""
        font, text = BOLD_FONT if bold else FONT, _printable(text)
        if max_width is not None:
            text = _shortened(text, font, size, max_width)
        if align != "left":
            x -= stringWidth(text, font, size) * (0.5 if align == "centre" else 1)
        line = self._canvas.beginText(round(x, 2), round(y, 2))
        line.setFont(font, size)
        line.textLine(text)
        self._canvas.addLiteral("{} {} {} rg".format(*colour))
        self._canvas.drawText(line)

    def name(
        self,
        x: float,
        y: float,
        path: str,
        size: float,
        colour: Colour = BLACK,
        *,
        bold: bool = False,
        max_width: float,
    ) -> None:
        """A movie's name. One that is too wide loses its outer folders, which tell movies apart least."""
        font, parts = BOLD_FONT if bold else FONT, path.split("/")[-MAX_FOLDERS:]
        while len(parts) > 1 and stringWidth(_printable("…/" + "/".join(parts)), font, size) > max_width:
            del parts[0]
        shown = "/".join(parts)
        self.text(
            x, y, shown if shown == path else f"…/{shown}", size, colour, bold=bold, max_width=max_width
        )

    def lines(self, points: np.ndarray, colour: Colour, width: float = 0.5) -> None:
        """Stroke (line, point, xy) polylines."""
        self._paint(points, "{} {} {} RG".format(*colour) + f" {width * STEPS_PER_POINT:.1f} w 1 J 1 j", "S")

    def dots(self, points: np.ndarray, colour: Colour, diameter: float) -> None:
        """Draw a dot at each of (point, xy)."""
        self.lines(np.repeat(points[:, None], 2, axis=1), colour, diameter)

    def polygons(self, points: np.ndarray, colour: Colour) -> None:
        """Fill (polygon, corner, xy) shapes."""
        self._paint(points, "{} {} {} rg".format(*colour), "f")

    def rectangle(self, box: Box, colour: Colour) -> None:
        x, y = [box.x, box.right, box.right, box.x], [box.y, box.y, box.top, box.top]
        self.polygons(np.transpose([x, y])[None], colour)

    def frame(self, box: Box, colour: Colour = GREY, width: float = 0.5) -> None:
        x, y = [box.x, box.right, box.right, box.x, box.x], [box.y, box.y, box.top, box.top, box.y]
        self.lines(np.transpose([x, y])[None], colour, width)

    def picture(self, jpeg: bytes, name: str, place: Box) -> None:
        """Draw a JPEG file. Pictures with the same name are stored once."""
        self._canvas.drawImage(_Jpeg(jpeg, name), *place)

    @contextmanager
    def clipped(self, box: Box) -> Iterator[None]:
        self._canvas.addLiteral("q {:.2f} {:.2f} {:.2f} {:.2f} re W n".format(*box))
        try:
            yield
        finally:
            self._canvas.addLiteral("Q")

    def _paint(self, points: np.ndarray, style: str, operator: str) -> None:
        points = points[np.isfinite(points).all(axis=(1, 2))]
        if points.size:
            path = ("%d %d m" + " %d %d l" * (points.shape[1] - 1) + "\n") * len(points)
            steps = np.rint(points.clip(-1e4, 1e4) * STEPS_PER_POINT).astype(int).ravel().tolist()
            scale = 1 / STEPS_PER_POINT
            self._canvas.addLiteral(f"q {scale} 0 0 {scale} 0 0 cm {style} {path % tuple(steps)}{operator} Q")


class Flow:
    """Hands out room from the top of a new page down, and turns the page when it is full."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self._y = sheet, TOP
        sheet.new_page()

    def take(self, height: float) -> float:
        """The lower edge of the next `height` points."""
        if self._y - height < BOTTOM:
            self.sheet.new_page()
            self._y = TOP
        self._y -= height
        return self._y


@contextmanager
def open_sheet(file: BinaryIO, title: str) -> Iterator[Sheet]:
    """A document that is written to `file` at the end."""
    # By default reportlab turns every stream into ASCII, in Python, which takes longer than all the rest.
    ascii_streams, rl_config.useA85 = rl_config.useA85, 0
    try:
        canvas = Canvas(file, pagesize=A4, pageCompression=0)  # Nearly all the bytes are JPEG.
        canvas.setTitle(_printable(title))
        canvas.setCreator(f"relion_mc {__version__}")
        yield Sheet(canvas, title)
        canvas.save()
    finally:
        rl_config.useA85 = ascii_streams


def _printable(text: str) -> str:
    """PDF's built-in fonts hold Western letters only. Others become escapes, so names stay distinct."""
    return text.replace("\n", " ").encode("cp1252", "backslashreplace").decode("cp1252")


def _shortened(text: str, font: str, size: float, max_width: float) -> str:
    shown, keep = text, min(len(text), MAX_TEXT_CHARACTERS)
    while keep and (width := stringWidth(shown, font, size)) > max_width:
        keep = min(keep - 1, int(len(shown) * max_width / width))
        shown = f"{text[: keep // 3]}…{text[len(text) - keep + keep // 3 :]}"
    return shown
