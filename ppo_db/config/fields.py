"""The kinds of value that settings take, as users type them."""

import contextlib
import json
import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_SECONDS_PER = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Settings(BaseModel):
    """A group of settings. Each field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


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


def as_numbers(value: Any) -> Any:
    """One number, a list, or text such as 0.1,0.2."""
    if isinstance(value, str):
        return [part for part in re.split(r"[\s,\[\]()]+", value) if part]
    return value if isinstance(value, list | tuple) else [value]


def _texts(value: Any) -> Any:
    """One text or a list. A study passes its list on as JSON."""
    if isinstance(value, str):
        return _texts(json.loads(value)) if value.startswith("[") else [value.strip()] * bool(value.strip())
    if not isinstance(value, list | tuple):
        return value
    return [text for part in value for text in (_texts(part) if isinstance(part, str) else [part])]


def _names(value: Any) -> Any:
    """A list, or text such as `a, b`, as the text `a,b`."""
    if isinstance(value, str) and value.startswith("["):
        value = json.loads(value)
    names = value.split(",") if isinstance(value, str) else value
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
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
Widths = Annotated[tuple[Positive, ...], BeforeValidator(as_numbers)]
Sizes = Annotated[tuple[Count, ...], BeforeValidator(as_numbers)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]
Names = Annotated[str, BeforeValidator(_names)]
