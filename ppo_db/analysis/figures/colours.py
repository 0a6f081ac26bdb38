"""Gives each method a colour that follows from its name, so that it is the same in every figure."""

import zlib
from collections.abc import Iterable, Sequence

from ppo_db.analysis.reading.logged_run import FLOOR, Run
from ppo_db.analysis.reading.methods import method_order

FLOOR_COLOUR = "#888888"
# The most common methods have Okabe and Ito's colours, which colour-blind readers can tell apart.
_BUILT_IN = {
    "ppo": "#000000",
    "none": "#000000",
    "db": "#0072B2",
    "db-episodic": "#009E73",
    "db-local": "#B2182B",
    "icm": "#E69F00",
    "rnd": "#CC79A7",
    "disagreement": "#56B4E9",
    "cb": "#882255",
    "e3b": "#332288",
    "noveld": "#8C564B",
    "count": "#999933",
    "episodic-count": "#F4A582",
    "sprite-count": "#6B4E00",
    "ride": "#0B5D2A",
    "ngu": "#AAA0F0",
    "deir": "#5C7080",
    "re3": "#7FD4B0",
    "random-features": "#C9B27C",
    "a2c": "#D55E00",
    "trpo": "#2255EE",
    "npg": "#117777",
    "vpg": "#AA4499",
    FLOOR: FLOOR_COLOUR,
}
_FOR_OTHERS = ("#E3242B", "#8A2BE2", "#6FB400", "#F032B0", "#00B8C4", "#FF6F1E", "#3355FF", "#D4B800")


def colours_of(names: Iterable[str]) -> dict[str, str]:
    """Assigns colours. If a name's own colour is taken, it gets the next free one, until about thirty are used."""
    colours: dict[str, str] = {}
    for name in sorted(set(names), key=lambda name: (name not in _BUILT_IN, method_order(name))):
        first = zlib.crc32(name.encode(errors="replace")) % len(_FOR_OTHERS)
        choices = [*_FOR_OTHERS[first:], *_FOR_OTHERS[:first], *_BUILT_IN.values()]
        choices = [_BUILT_IN[name], *choices] if name in _BUILT_IN else choices
        taken = set(colours.values()) | (set() if name == FLOOR else {FLOOR_COLOUR})
        colours[name] = next((colour for colour in choices if colour not in taken), choices[0])
    return colours


def method_colours(runs: Sequence[Run]) -> dict[str, str]:
    """Assigns colours to all methods of the runs' studies, so that figures of different parts of a study agree."""
    return colours_of({run.method for run in runs}.union(*{run.study_methods for run in runs}))
