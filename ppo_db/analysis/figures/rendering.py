"""Turns a matplotlib figure into the bytes of a file, in ppo-db's style."""

import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

_STYLE: Any = {
    "text.parse_math": False,  # A name with $ in it is not a formula.
    "text.usetex": False,
    "text.hinting": "no_hinting",  # Hinting would make text in a PNG wider than the layout measured it.
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "ppo-db",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
}
_UNDATED: dict[str, Any] = {"png": None, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Drawing(NamedTuple):
    data: bytes
    notes: list[str]


def render(make_figure: Callable[[], Figure], file_format: str, dots_per_inch: int) -> Drawing:
    """Saves the figure as png, svg or pdf. matplotlib's warnings become notes."""
    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(record=True) as caught:
        make_figure().savefig(file, format=file_format, dpi=dots_per_inch, metadata=_UNDATED[file_format])
    messages = dict.fromkeys(str(warning.message) for warning in caught)
    notes = [message for message in messages if not message.startswith("Glyph")]
    if len(notes) < len(messages) and file_format != "svg":  # The viewer of an SVG picks its own fonts.
        notes.append(
            "The font lacks some letters, so the figure shows boxes for them. Write an .svg, or name a font that has "
            "them in a file called matplotlibrc, as in `font.family: DejaVu Sans, Noto Sans CJK SC`."
        )
    return Drawing(file.getvalue(), notes)
