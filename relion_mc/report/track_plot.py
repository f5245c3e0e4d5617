"""The plot of a movie's whole-frame track, which RELION leaves beside each micrograph as an EPS file."""

from relion_mc.formats.relion.record import MotionRecord

BOX_PT = 400
MARGIN_PT = 40
PADDING_PT = 20
SMALLEST_SPAN_PX = 1.0


def format_track_plot(record: MotionRecord) -> str:
    """The shifts at one scale along both axes, with a dot at each frame and a red one at the first."""
    low, high = record.global_px.min(axis=0), record.global_px.max(axis=0)
    scale = (BOX_PT - 2 * PADDING_PT) / max(float((high - low).max()), SMALLEST_SPAN_PX)
    points = (record.global_px - (low + high) / 2) * scale + MARGIN_PT + BOX_PT / 2
    track = [f"{x:.1f} {y:.1f}" for x, y in points.tolist()]
    # A hexadecimal string needs no escapes, whatever the name holds.
    title = record.movie_name.rpartition("/")[2].encode("ascii", "replace").hex()
    side = BOX_PT + 2 * MARGIN_PT
    lines = [
        "%!PS-Adobe-3.0 EPSF-3.0",
        f"%%BoundingBox: 0 0 {side} {side}",
        "/Helvetica findfont 9 scalefont setfont",
        "/dot {newpath 2.5 0 360 arc fill} def",
        f"{MARGIN_PT} {MARGIN_PT} {BOX_PT} {BOX_PT} rectstroke",
        f"{MARGIN_PT} {side - MARGIN_PT + 10} moveto <{title}> show",
        f"{MARGIN_PT} {MARGIN_PT - 18} moveto",
        f"(Shifts, x rightwards and y upwards. The box is {BOX_PT / scale:.1f} unbinned pixels wide.) show",
        f"newpath {track[0]} moveto",
        *(f"{point} lineto" for point in track[1:]),
        "stroke",
        *(f"{point} dot" for point in track[1:]),
        f"1 0 0 setrgbcolor {track[0]} dot",
        "showpage",
        "%%EOF",
    ]
    return "\n".join(lines) + "\n"
