"""Reads a study file, and selects a part of it."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, Self

from ppo_db.analysis.logged_run import FLOOR
from ppo_db.analysis.methods import ENV_SETTINGS
from ppo_db.analysis.variants import SWITCHES, game_name, variant_name, variant_switches
from ppo_db.config.bonus_settings import BUILT_IN
from ppo_db.config.environment import identify
from ppo_db.config.sources import canonical, read_toml
from ppo_db.errors import UsageError, suggest
from ppo_db_envs.errors import UnusableEnv

_SHIPPED = resources.files("ppo_db.studies") / "shipped"
_DEFAULTS: dict[str, Any] = {"games": [], "variants": ["clean"], "bonuses": ["db"], "seeds": [0]}
_AXIS_OF = {"env": "games", "seed": "seeds"} | dict.fromkeys(SWITCHES.values(), "variants")


def _game(name: str) -> str:
    try:
        identity = identify(name)
    except UnusableEnv as error:
        raise UsageError(str(error)) from error
    if "sticky" in identity:
        raise UsageError(f"{name} promises sticky actions. Write {game_name(identity['env'])}, and the variant sticky.")
    return game_name(identity["env"])


_SPELLINGS: dict[str, Callable[[str], str]] = {
    "games": _game,
    "variants": lambda name: variant_name(variant_switches(name)),
    "bonuses": str,
    "seeds": str,
}


@dataclasses.dataclass(frozen=True)
class Study:
    axes: dict[str, list[Any]]
    settings: dict[str, Any]
    own_settings: dict[str, dict[str, Any]]  # By entry of `bonuses`.

    def changed(self, settings: Mapping[str, Any]) -> Self:
        return dataclasses.replace(self, settings=self.settings | _settings("--set", settings, shared=True))

    def selected(self, chosen: Mapping[str, Sequence[str]]) -> Self:
        axes = dict(self.axes)
        for axis, spellings in chosen.items():
            known, names = list(map(str, axes[axis])), [_SPELLINGS[axis](name.strip()) for name in spellings]
            for name in names:
                if name not in known:
                    raise UsageError(f"{name!r} is not among the study's {axis}. {suggest(name, known)}")
            axes[axis] = [entry for entry in axes[axis] if str(entry) in names]
        return dataclasses.replace(self, axes=axes)

    def grid(self) -> Iterator[tuple[str, str, str, int]]:
        """Seed by seed, so that a study that is cut short still compares everything."""
        for seed, *rest in itertools.product(*(self.axes[axis] for axis in ("seeds", "games", "variants", "bonuses"))):
            yield rest[0], rest[1], rest[2], seed

    def settings_of(self, game: str, variant: str, method: str, seed: int) -> dict[str, Any]:
        settings = self.settings
        if method == FLOOR:  # It plays the same env, and needs nothing else of the study.
            settings = {name: value for name, value in settings.items() if name in ENV_SETTINGS} | {"preset": "random"}
        elif method in (*BUILT_IN, "none") or ":" in method or method not in self.own_settings:
            settings = settings | {"bonus": method}
        return {"env": game, "seed": seed} | settings | self.own_settings.get(method, {}) | variant_switches(variant)


def shipped_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _SHIPPED.iterdir())


def read_study(name: str) -> Study:
    """A shipped study, or a file."""
    path = Path(str(_SHIPPED / f"{name}.toml")) if name in shipped_names() else Path(name).expanduser()
    if not os.path.exists(path):  # noqa: PTH110  (Path's may raise.)
        raise UsageError(f"{name} is neither a file nor a shipped study. {suggest(name, shipped_names())}")
    content = read_toml(path)
    try:
        return _study(content)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from error


def _study(content: dict[str, Any]) -> Study:
    keys = [*_DEFAULTS, "settings", "bonus"]
    for key in content:
        if key not in keys:
            hint = suggest(key, _DEFAULTS, f"A study has {', '.join(_DEFAULTS)}, [settings] and [bonus.NAME].")
            raise UsageError(f"unknown key {key!r}. {hint}")
    tables = content.get("bonus", {})
    if not isinstance(tables, dict):
        raise UsageError('bonus must be tables such as [bonus.icm]. To list bonuses, write bonuses = ["db", "icm"].')
    shared = _settings("[settings]", content.get("settings", {}), shared=True)
    own = {name: _settings(f"[bonus.{name}]", table, shared=False) for name, table in tables.items()}
    axes = {axis: _axis(axis, content.get(axis, default)) for axis, default in _DEFAULTS.items()}
    for name in own:
        if name not in axes["bonuses"]:
            raise UsageError(f"[bonus.{name}] is not used. Add {name!r} to bonuses, or remove the table.")
    return Study(axes, shared, own)


def _axis(axis: str, entries: Any) -> list[Any]:
    kind = int if axis == "seeds" else str
    if not isinstance(entries, list) or not entries or any(type(entry) is not kind for entry in entries):
        example = {"games": '["Breakout", "Pong"]', "variants": '["clean", "box"]', "bonuses": '["db", "icm"]'}
        raise UsageError(f"{axis} must be a list, such as {axis} = {example.get(axis, [0, 1, 2])}, above any [table].")
    entries = [entry if kind is int else _SPELLINGS[axis](entry.strip()) for entry in entries]
    for entry in entries:
        if entries.count(entry) > 1:
            raise UsageError(f"{axis} lists {entry!r} twice. Remove one.")
    return entries


def _settings(where: str, table: Any, *, shared: bool) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise UsageError(f"{where} must be a table of settings, such as lr = 1e-4.")
    settings = canonical(table)
    axis_of = _AXIS_OF | {axis: axis for axis in _DEFAULTS} | ({"bonus": "bonuses"} if shared else {})
    for name in settings:
        if name in axis_of:
            raise UsageError(f"{where} cannot set {name}. Use the list {axis_of[name]}, above any [table].")
    return settings
