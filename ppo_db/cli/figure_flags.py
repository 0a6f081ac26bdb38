"""The flags of `ppo-db plot` that prepare a figure for a paper."""

import argparse
import re
from collections.abc import Collection
from typing import Any

from ppo_db.analysis.figures.look import Limits, Look
from ppo_db.analysis.naming import read_naming, read_pairs
from ppo_db.cli.options import at_least
from ppo_db.errors import UsageError

_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}
_INCHES = 1, 30
_POINTS = 4, 32
_LARGEST = 1e30


def add_figure_flags(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    group = parser.add_argument_group("for a paper")

    def add(name: str, *others: str, **options: Any) -> argparse.Action:
        spellings = dict.fromkeys([f"--{name}", f"--{name.replace('-', '_')}", *others])
        return group.add_argument(*spellings, **options)

    return [
        add(
            "band",
            choices=("std", "ci", "quartiles", "seeds", "none"),
            default="std",
            help="Show the standard deviation, a 95%% bootstrap interval, the quartiles, or a line per run. [std]",
        ),
        add("log-x", action="store_true", help="Use a log scale for x. The bins are then equal in log x."),
        add("log-y", action="store_true", help="Use a log scale for y."),
        add("size", type=_size, metavar="W[xH]", help="The size in inches, as in 3.3x2.4, or with a unit: 8.5x6cm."),
        add("columns", type=at_least(1), metavar="N", help="The number of panels in each row."),
        add("font-size", type=_font_size, metavar="POINTS", help="The size of the labels. [9, or 8 with --size]"),
        add("title", metavar="TEXT", help="A title. With one panel, it replaces the game's name."),
        add("xlabel", metavar="TEXT", help="The label of the x axis."),
        add("ylabel", metavar="TEXT", help="The label of the y axis."),
        add(
            "xlim", type=read_limits, default=(None, None), metavar="LOW,HIGH", help="The x range, as in 0,1e6 or ,1e6."
        ),
        add("ylim", type=read_limits, default=(None, None), metavar="LOW,HIGH", help="The y range."),
        add("colour", "--color", action="append", default=[], metavar="NAME=COLOUR", help="Colour a curve: db=teal."),
        add("no-footnote", action="store_true", help="Print the footnote for a caption, instead of drawing it."),
    ]


def check_figure_flags(arguments: argparse.Namespace) -> None:
    for axis in "xy":
        limits = [limit for limit in getattr(arguments, f"{axis}lim") if limit is not None]
        if getattr(arguments, f"log_{axis}") and min(limits, default=1) <= 0:
            raise UsageError(f"a log scale cannot reach {min(limits):g}. Give --{axis}lim values above 0.")


def read_look(arguments: argparse.Namespace, names: Collection[str], groups: Collection[str]) -> Look:
    """Reads the flags. `names` holds the figure's games, variants and curves, and `groups` only its curves."""
    from matplotlib.colors import is_color_like

    colours = read_pairs("--colour", arguments.colour, groups)
    for colour in colours.values():
        if not is_color_like(colour):
            raise UsageError(f"--colour cannot be {colour!r}. Give a name such as teal, or a code such as #0072B2.")
    width, height = arguments.size or (None, None)
    return Look(
        width=width,
        height=height,
        columns=arguments.columns,
        font_size=arguments.font_size,
        title=arguments.title,
        x_label=arguments.xlabel,
        y_label=arguments.ylabel,
        x_limits=arguments.xlim,
        y_limits=arguments.ylim,
        log_y=arguments.log_y,
        footnote=not arguments.no_footnote,
        naming=read_naming(arguments.label, arguments.order, names),
        colours=colours,
    )


def _number(text: str, example: str) -> float:
    try:
        if abs(number := float(text)) <= _LARGEST:
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number within ±{_LARGEST:g}. An example is {example}")


def _size(text: str) -> tuple[float, float | None]:
    units = set(re.findall("|".join(_PER_INCH), text.lower())) or {"in"}
    unit = units.pop()
    sides = [_number(side, "3.3x2.4") / _PER_INCH[unit] for side in re.split("[x×,]", text.lower().replace(unit, ""))]
    if len(sides) > 2 or not all(_INCHES[0] <= side <= _INCHES[1] for side in sides):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not WIDTH or WIDTHxHEIGHT, of {_INCHES[0]} to {_INCHES[1]} inches"
        )
    return sides[0], sides[1] if len(sides) == 2 else None


def _font_size(text: str) -> float:
    if not _POINTS[0] <= (points := _number(text, "8")) <= _POINTS[1]:
        raise argparse.ArgumentTypeError(f"{text} is not from {_POINTS[0]} to {_POINTS[1]} points")
    return points


def read_limits(text: str) -> Limits:
    if text.count(",") != 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not LOW,HIGH. Write it as 0,1e6 or ,1e6")
    low, high = (_number(end, "0,1e6") if end.strip() else None for end in text.split(","))
    if low is not None and high is not None and low >= high:
        raise argparse.ArgumentTypeError(f"{text!r} does not rise. Give the lower limit first")
    return low, high
