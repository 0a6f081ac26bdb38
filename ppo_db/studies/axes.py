"""A study's axes of settings: their values, the runs that they apply to, and how they name those runs."""

import json
import re
import tomllib
import zlib
from collections.abc import Mapping
from typing import Any

from ppo_db.config.algorithms.table import find_algorithm
from ppo_db.config.defaults import default_bonus
from ppo_db.config.environment import identify
from ppo_db.config.resolve import RunNames
from ppo_db.config.run_config import BONUS_PREFIX, Config
from ppo_db.config.sources import read_preset
from ppo_db.errors import UsageError

Point = dict[str, Any]
"""One value of each axis that applies to a run."""

_LONGEST_VALUE, _LONGEST_SUFFIX = 32, 120


def parse_values(text: str) -> list[Any]:
    """From `ppo,a2c`, `1e-4,3e-4`, or TOML's spelling such as `[64,64],[256,256]` and `{size=10},{size=20}`."""
    if not text.lstrip().startswith(("[", "{", '"', "'")):
        return [_word_or_number(word.strip()) for word in _outside_parentheses(text) if word.strip()]
    try:
        return tomllib.loads(f"values = [{text}]")["values"]
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"--axis cannot take {text!r}. Write lists and tables as TOML does, such as [64,64],[256,256] "
            'or {size=10},{size=20}, with text in "quotes".'
        ) from error


def spelt(value: Any) -> str:
    """The same for every spelling of a value, since it names a folder: 1e3 is 1000, and a table's keys are sorted."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}={spelt(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spelt, value)) + "]"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return json.dumps(value) if isinstance(value, bool) else str(value)


def method_name(entry: str, point: Point) -> str:
    """`db, algo=a2c, lr=0.001`, as reports name runs that differ in these settings."""
    return ", ".join([entry, *(f"{name}={spelt(point[name])}" for name in sorted(point))])


def folder_suffix(point: Point) -> str:
    """`,algo=a2c,lr=0.001`. It depends on nothing else in the study, so that axes can grow and be reordered."""
    parts = (f",{_fit(name, _LONGEST_VALUE)}={_fit(spelt(point[name]), _LONGEST_VALUE)}" for name in sorted(point))
    suffix = "".join(parts)
    return suffix if len(suffix) <= _LONGEST_SUFFIX else f"{suffix[:_LONGEST_SUFFIX]}~{_checksum(suffix)}"


def names_taken_by(settings: Mapping[str, Any]) -> set[str]:
    """The settings that a run has: the common ones, its algorithm's and its bonus's."""
    chosen = read_preset(str(settings.get("preset", ""))) | dict(settings)
    algo = str(chosen.get("algo", Config.model_fields["algo"].default))
    bonus = chosen.get("bonus") or default_bonus(chosen, atari=identify(settings["env"])["env_kind"] == "atari")
    names = RunNames.of(algo, bonus)
    ignored = find_algorithm(algo).tolerates - find_algorithm(algo).settings.model_fields.keys()
    return {*names.ours, *names.of_bonus, *(BONUS_PREFIX + name for name in names.of_bonus)} - ignored


def _outside_parentheses(text: str) -> list[str]:
    """Splits at commas, but not at those between a wrapper's arguments."""
    words: list[str] = []
    for piece in text.split(","):
        if words and words[-1].count("(") > words[-1].count(")"):
            words[-1] += f",{piece}"
        else:
            words.append(piece)
    return words


def _word_or_number(word: str) -> Any:
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    if re.fullmatch(r"[-+]?[0-9]+(_[0-9]+)*", word):
        return int(word)
    return float(word) if re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", word) else word


def _fit(text: str, longest: int) -> str:
    """Text that a folder's name cannot hold is simplified, and a checksum keeps it apart from its like."""
    plain = re.sub(r"[^A-Za-z0-9_.+-]+", "_", text)[:longest]
    return text if plain == text else f"{plain.strip('_')}~{_checksum(text)}"


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"
