"""The flags that fit a figure of curves to a paper."""

import argparse
import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from ppo_db.cli.options import at_least
from ppo_db.errors import UsageError

if TYPE_CHECKING:
    from ppo_db.analysis.figures.look import Limits, Look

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
            help="Standard deviation, 95%% bootstrap interval, quartiles around the median, or a line per run. [std]",
        ),
        add("log-x", action="store_true", help="A log scale, on which the bins are equal."),
        add("log-y", action="store_true", help="A log scale."),
        add("size", type=_size, metavar="W[xH]", help="In inches, such as 3.3 or 3.3x2.4, or such as 8.5x6cm."),
        add("columns", type=at_least(1), metavar="N", help="Panels side by side."),
        add("font-size", type=_font_size, metavar="POINTS", help="[9, or 8 with --size]"),
        add("title", metavar="TEXT", help="It replaces the game's name if there is one panel."),
        add("xlabel", metavar="TEXT"),
        add("ylabel", metavar="TEXT"),
        add("xlim", type=_limits, default=(None, None), metavar="LOW,HIGH", help="Either may be left out: ,1e6"),
        add("ylim", type=_limits, default=(None, None), metavar="LOW,HIGH"),
        add("colour", "--color", action="append", default=[], metavar="NAME=COLOUR", help="Such as db=#0072B2."),
        add("no-footnote", action="store_true", help="Print the footnote instead, for a caption."),
    ]


def check_figure_flags(arguments: argparse.Namespace) -> None:
    for axis in "xy":
        limits = [limit for limit in getattr(arguments, f"{axis}lim") if limit is not None]
        if getattr(arguments, f"log_{axis}") and min(limits, default=1) <= 0:
            raise UsageError(f"a log scale cannot reach {min(limits):g}. Give --{axis}lim values above 0.")


def read_look(arguments: argparse.Namespace, names: Collection[str], groups: Collection[str]) -> "Look":
    """`names` are all that the figure shows, and `groups` those of its curves."""
    from matplotlib.colors import is_color_like

    from ppo_db.analysis.figures.look import Look
    from ppo_db.analysis.naming import read_naming, read_pairs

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
    raise argparse.ArgumentTypeError(f"{text!r} is not a number within ±{_LARGEST:g}. Write such as {example}")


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


def _limits(text: str) -> "Limits":
    if text.count(",") != 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not LOW,HIGH. Write such as 0,1e6 or ,1e6")
    low, high = (_number(end, "0,1e6") if end.strip() else None for end in text.split(","))
    if low is not None and high is not None and low >= high:
        raise argparse.ArgumentTypeError(f"{text!r} does not rise. Give the lower limit first")
    return low, high
