"""The kinds of value that settings take, as users type them."""

import contextlib
import csv
import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ppo_db.errors import UsageError

_SECONDS_PER = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Settings(BaseModel):
    """A group of settings. Each field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


Group = TypeVar("Group", bound=Settings)


def validated(group: type[Group], values: Mapping[str, Any]) -> Group:
    """Makes a group of settings, or raises a UsageError that names each wrong value."""
    try:
        return group(**values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            reason = problem["msg"].replace("Input should", "it should").removeprefix("Value error, ")
            name = str(problem["loc"][0]) if problem["loc"] else group.__name__
            given = f"cannot be {values[name]!r}" if name in values else "is not usable"
            problems.append(f"{name} {given}: {reason}.")
        raise UsageError(" ".join(problems)) from None


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    if isinstance(value, str) and "e" in value.lower():
        with contextlib.suppress(ValueError):
            return float(value)  # So that 1e8 is a whole number.
    return value


def _duration(value: Any) -> Any:
    if not isinstance(value, str):
        return _number(value)
    if with_unit := re.fullmatch(r"([\d.]+) ?([smhd])", value):
        return float(with_unit[1]) * _SECONDS_PER[with_unit[2]]
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", value):
        return sum(int(part or 0) * unit for part, unit in zip(clock.groups(), (86400, 3600, 60, 1), strict=True))
    if ":" in value:
        raise ValueError("it should be seconds, a number with s, m, h or d, or [days-]hours:minutes:seconds")
    return value


def _keywords(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except json.JSONDecodeError:
        raise ValueError("""it should be a JSON object, such as '{"g": 9.81}'""") from None


def as_list(value: Any) -> Any:
    """Reads a list as users type it: `a, b`, `[1, 2]` or `["a", "b"]`. A single number is a list of one."""
    if not isinstance(value, str):
        return value if isinstance(value, list | tuple) else [value]
    text = " ".join(value.strip().splitlines())
    cells = csv.reader([text[1:].removesuffix("]") if text.startswith("[") else text], skipinitialspace=True)
    return [cell.strip() for cell in next(cells, []) if cell.strip()]


def _numbers(value: Any) -> Any:
    """Numbers may also be parted by spaces, or stand in parentheses."""
    return as_list(re.sub(r"[\s()\[\]]", ",", value) if isinstance(value, str) else value)


def _texts(value: Any) -> Any:
    """One text, which may hold commas, or a list of texts. A study passes its list on as JSON."""
    if isinstance(value, str):
        return json.loads(value) if value.startswith("[") else [value.strip()] * bool(value.strip())
    if not isinstance(value, list | tuple):
        return value
    return [text for part in value for text in (_texts(part) if isinstance(part, str) else [part])]


def _names(value: Any) -> Any:
    """Any list of names becomes the text `a,b`."""
    names = as_list(value)
    if not all(isinstance(name, str) for name in names):
        raise ValueError("it should be names, such as a,b")
    return ",".join(dict.fromkeys(name.strip() for name in names if name.strip()))


Count = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(_number)]
Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_number)]
Number = Annotated[float, BeforeValidator(_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_number)]
Weight = Annotated[float, Field(ge=0), BeforeValidator(_number)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
Seconds = Annotated[float, Field(ge=0), BeforeValidator(_duration)]
Keywords = Annotated[dict[str, Any], BeforeValidator(_keywords)]
Widths = Annotated[tuple[Positive, ...], BeforeValidator(_numbers)]
Sizes = Annotated[tuple[Count, ...], BeforeValidator(_numbers)]
Indices = Annotated[tuple[Whole, ...], BeforeValidator(_numbers)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]
Names = Annotated[str, BeforeValidator(_names)]
