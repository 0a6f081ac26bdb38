"""Reads settings from presets and config files, and checks their names and values."""

import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from ppo_db.config.fields import Settings
from ppo_db.config.names import OURS
from ppo_db.config.schema import ORIGINAL_SPELLINGS
from ppo_db.errors import UsageError, suggest

Group = TypeVar("Group", bound=Settings)

LARGEST_FILE = 1_000_000
_PRESETS = resources.files("ppo_db.config") / "presets"


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _PRESETS.iterdir() if file.name.endswith(".toml"))


def read_preset(name: str) -> dict[str, Any]:
    """A preset's settings. Its own `preset` key names the preset that it builds on."""
    if not name:
        return {}
    if name not in preset_names():
        raise UsageError(f"unknown preset {name!r}. {suggest(str(name), preset_names())}")
    values = tomllib.loads((_PRESETS / f"{name}.toml").read_text("utf-8"))
    return read_preset(values.pop("preset", "")) | values


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        if Path(path).stat().st_size > LARGEST_FILE:
            raise UsageError(f"{path} is over {LARGEST_FILE:,} bytes. Give a TOML file of settings.")
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f'{path} is not valid TOML: {error}. Write UTF-8 lines such as lr = 1e-4 or env = "Breakout", '
            "with plain spaces and straight quotes."
        ) from error


def canonical(values: Mapping[str, Any]) -> dict[str, Any]:
    """The same settings under their own names: `max-time` is `max_time`, and `lambda` is `gae_lambda`."""
    renamed: dict[str, Any] = {}
    for spelling, value in _with_dotted_keys(values).items():
        name = ORIGINAL_SPELLINGS.get(spelling, spelling.replace("-", "_")).replace("ppo_db.", OURS)
        if name in renamed:
            raise UsageError(f"{name} is given twice, once as {spelling}. Keep one of them.")
        renamed[name] = value
    if renamed.get("envs_per_process") and not renamed.get("total_envs"):
        renamed["total_envs"] = 0  # Overrides a total from a lower layer.
    return renamed


def _with_dotted_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads an unquoted `ppo-db.name` as a table."""
    values = dict(values)
    if isinstance(values.get("ppo-db"), dict):
        values |= {OURS + name: value for name, value in values.pop("ppo-db").items()}
    return values


def validated(group: type[Group], values: Mapping[str, Any]) -> Group:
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
