"""Reads settings from presets, config files and keywords, and gives each setting one spelling."""

import json
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from ppo_db.config.run_config import BONUS_PREFIX, DECISIVE, DEFAULTS_FOR, PROVENANCE, Config
from ppo_db.errors import UsageError, suggest
from ppo_db.migrations import migrate_settings, settings_of_model_beside

LARGEST_FILE = 1_000_000
ORIGINAL_SPELLINGS = {
    "stickyAtari": "sticky",
    "pixelNoise": "pixel_noise",
    "randomBoxNoise": "box_noise",
    "lambda": "gae_lambda",
}
"""The flags of the paper's code that have other names here."""

_PRESETS = resources.files("ppo_db.config") / "presets"
_TABLE_PREFIXES = {"algo_settings": "", "bonus_settings": BONUS_PREFIX, "bonus": BONUS_PREFIX}
"""TOML reads an unquoted `bonus.NAME` as a table too."""


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _PRESETS.iterdir() if file.name.endswith(".toml"))


def read_preset(name: str) -> dict[str, Any]:
    """A preset's settings. If it has a `preset` key, it builds on that other preset."""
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


def read_config_file(path: str | Path) -> dict[str, Any]:
    """All the settings in a config file."""
    values = migrate_settings(read_toml(path), path)
    no_settings = (*PROVENANCE, DEFAULTS_FOR) if "bonus_settings" in values else ()
    return canonical({name: values[name] for name in values if name not in no_settings})


def read_stored_config(path: str | Path) -> Config | None:
    """The run whose config.toml the file is, or None if a user wrote the file."""
    values = migrate_settings(read_toml(path), path)
    return Config.from_stored(values) if values.keys() >= {"chosen", "bonus_settings"} else None


def read_unedited_config(path: str | Path) -> Config:
    """Reads a run's config.toml with the `DECISIVE` settings that the run had, whatever has been written over them."""
    values = read_toml(path)
    try:
        had = json.loads(values[DEFAULTS_FOR]) if DEFAULTS_FOR in values else settings_of_model_beside(path)
        values |= {name: had[name] for name in DECISIVE if name in had}
    except (TypeError, ValueError):
        raise UsageError(f"cannot read {DEFAULTS_FOR} in {path}. Copy that line from the run again.") from None
    return Config.from_stored(migrate_settings(values, path))


def canonical(values: Mapping[str, Any]) -> dict[str, Any]:
    """The same settings in one flat dict, under their own names: `max_time` for `max-time`, for example."""
    renamed: dict[str, Any] = {}
    for spelling, value in _flattened(values):
        name = ORIGINAL_SPELLINGS.get(spelling, spelling.replace("-", "_"))
        if name in renamed:
            raise UsageError(f"{name} is given twice, once as {spelling}. Keep one of them.")
        renamed[name] = value
    if renamed.get("envs_per_process") and not renamed.get("total_envs"):
        renamed["total_envs"] = 0  # Overrides a total from a lower layer.
    return renamed


def _flattened(values: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The entries of tables come first, so that a bonus setting's plain name overrides its entry in the table."""
    tables = {name: value for name, value in values.items() if name in _TABLE_PREFIXES and isinstance(value, Mapping)}
    entries = [(_TABLE_PREFIXES[name] + key, value) for name in tables for key, value in tables[name].items()]
    return entries + [(name, value) for name, value in values.items() if name not in tables]
