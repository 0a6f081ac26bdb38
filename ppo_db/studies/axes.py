"""An axis is a setting for which a study tries several values. This module reads them, and names runs by them."""

import json
import re
import tomllib
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from ppo_db.config.algorithms.table import ALGORITHMS, find_algorithm
from ppo_db.config.defaults import default_bonus
from ppo_db.config.environment import identify
from ppo_db.config.run_config import BONUS_PREFIX, Config
from ppo_db.config.run_names import RunNames
from ppo_db.config.sources import read_preset
from ppo_db.errors import UsageError

Point = dict[str, Any]
"""The value that one run has on each axis that applies to it."""

_LONGEST_VALUE, _LONGEST_SUFFIX = 32, 120


def parse_axes(flags: Iterable[tuple[str, str]]) -> dict[str, list[Any]]:
    """Reads the name and text of each --axis flag. Flags of the same name add to one axis."""
    axes: dict[str, list[Any]] = {}
    for name, text in flags:
        axes.setdefault(name, []).extend(_parse_values(text))
    return axes


def _parse_values(text: str) -> list[Any]:
    """Reads `ppo,a2c`, `1e-4,3e-4`, or values in TOML, such as `[64,64],[256,256]` and `{size=10},{size=20}`."""
    if not text.lstrip().startswith(("[", "{", '"', "'")):
        return [_word_or_number(word.strip()) for word in _split_at_commas(text) if word.strip()]
    try:
        return tomllib.loads(f"values = [{text}]")["values"]
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"--axis cannot take {text!r}. Write lists and tables as TOML does, such as [64,64],[256,256] "
            'or {size=10},{size=20}, with text in "quotes".'
        ) from error


def value_text(value: Any) -> str:
    """Gives equal values the same text, since it names a folder: 1e3 becomes 1000, and a table's keys are sorted."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}={value_text(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(value_text, value)) + "]"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return json.dumps(value) if isinstance(value, bool) else str(value)


def method_name(entry: str, point: Point) -> str:
    """Returns the name that reports give the runs at this point, such as `db, algo=a2c, lr=0.001`."""
    return ", ".join([entry, *(f"{name}={value_text(point[name])}" for name in sorted(point))])


def folder_suffix(point: Point) -> str:
    """Returns such text as `,algo=a2c,lr=0.001`. It depends only on the point, so axes can grow or change order."""
    suffix = "".join(f",{_safe_name(name)}={_safe_name(value_text(point[name]))}" for name in sorted(point))
    return suffix if len(suffix) <= _LONGEST_SUFFIX else f"{suffix[:_LONGEST_SUFFIX]}~{_checksum(suffix)}"


def sticky_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """On Atari, a search has the protocol sticky. A run on a route has sticky actions, but shorter games."""
    chosen = read_preset(str(settings.get("preset", ""))) | dict(settings)
    algorithm = ALGORITHMS.get(str(chosen.get("algo")))
    of_search = {"protocol": "sticky"} if algorithm and algorithm.searches else {}
    defaults = {"sticky": True} if chosen.get("route") else of_search
    return defaults if defaults and (identify(chosen["env"]) | chosen)["env_kind"] == "atari" else {}


def names_taken_by(settings: Mapping[str, Any]) -> set[str]:
    """Returns the names of all settings that affect such a run: the common ones, its algorithm's and its bonus's."""
    chosen = read_preset(str(settings.get("preset", ""))) | dict(settings)
    algo = str(chosen.get("algo", Config.model_fields["algo"].default))
    bonus = chosen.get("bonus") or default_bonus(chosen, atari=identify(settings["env"])["env_kind"] == "atari")
    names = RunNames.of(algo, bonus)
    ignored = find_algorithm(algo).tolerates - find_algorithm(algo).settings.model_fields.keys()
    return {*names.ours, *names.of_bonus, *(BONUS_PREFIX + name for name in names.of_bonus)} - ignored


def _split_at_commas(text: str) -> list[str]:
    """Commas inside parentheses do not split, since they separate a wrapper's arguments."""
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


def _safe_name(text: str) -> str:
    """Simplifies text that a folder's name cannot hold, and adds a checksum so that different texts stay different."""
    plain = re.sub(r"[^A-Za-z0-9_.+-]+", "_", text)[:_LONGEST_VALUE]
    return text if plain == text else f"{plain.strip('_')}~{_checksum(text)}"


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"
