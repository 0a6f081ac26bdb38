"""Checks of the tasks' keyword arguments, which reach them unchecked from --env_kwargs."""

import math
import numbers
from collections.abc import Sequence
from typing import Any


def require_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} cannot be {value!r}. Choose from {', '.join(map(str, choices))}")


def require_whole(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} cannot be {value!r}. Give a whole number of at least {least}")


def require_non_negative(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} cannot be {value!r}. Give a finite number of at least 0")
