"""Turns a matplotlib figure into a file, in ppo-db's style and with fonts for all its letters."""

import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from ppo_db.analysis.figures.fonts import fonts_for

_STYLE: Any = {
    "text.parse_math": False,  # A name with $ in it is not a formula.
    "text.usetex": False,
    "text.hinting": "no_hinting",  # So that text is as wide in a PNG as it was measured to be.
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


def render(make_figure: Callable[[], Figure], words: str, file_format: str, dots_per_inch: int) -> Drawing:
    """As png, svg or pdf. `words` holds all the users' text in the figure."""
    fonts = fonts_for(words)
    style = _STYLE | {"font.family": [*matplotlib.rcParams["font.family"], *fonts.families]}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        file = io.BytesIO()
        make_figure().savefig(file, format=file_format, dpi=dots_per_inch, metadata=_UNDATED[file_format])
    if not fonts.lacking or file_format == "svg":  # An SVG's viewer picks the fonts.
        return Drawing(file.getvalue(), [])
    note = (
        f"No installed font has the letters {fonts.lacking[:20]}, so the figure shows boxes for them. "
        "Install one that does, such as Noto Sans CJK for Chinese, or write an .svg."
    )
    return Drawing(file.getvalue(), [note])
