"""Formats numbers, and makes users' text safe to show in a terminal, a label or a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ppo_db.config.fields import Whole

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MOST_DECIMALS = 8
_WHOLE: TypeAdapter[int] = TypeAdapter(Whole)


def printable(text: str) -> str:
    """Replaces line ends, escape codes and other control characters by their backslash escapes."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def natural_order(text: str) -> list[Any]:
    """A sort key that puts seed-2 before seed-10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", text))]


def whole_number(value: Any) -> int | None:
    """Reads `1e3`, `1_000` or `1000.0` as the settings of train do. Returns None for a value that they refuse."""
    try:
        return _WHOLE.validate_python(value)
    except ValidationError:
        return None


def number(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return ""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def decimals_for(values: Iterable[float]) -> int:
    """Returns the number of decimals that shows the largest of these values with three digits."""
    largest = max(map(abs, values), default=0)
    if not 0 < largest < math.inf:
        return 0
    exponent = int(f"{largest:.2e}".partition("e")[2])  # It is taken after rounding, so that 99.96 counts as 100.
    return min(max(0, 2 - exponent), _MOST_DECIMALS)


def fixed(value: float, decimals: int) -> str:
    return f"{value:z,.{decimals}f}"


def compact(count: float) -> str:
    for unit, size in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(count) >= 0.9995 * size:
            return f"{count / size:.3g}{unit}"
    return f"{count:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    """Writes rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return f"'{printable(value)}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else printable(value)
        return None if isinstance(value, float) and math.isnan(value) else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([list(map(cell, columns)), *([cell(row[name]) for name in columns] for row in rows)])
    return text.getvalue()
