"""Reads a study file, and explains what is wrong with it."""

import collections
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ppo_db.analysis.reading.goals import read_goal
from ppo_db.analysis.text import whole_number
from ppo_db.config.run_config import SETTING_NAMES
from ppo_db.config.sources import canonical, read_toml
from ppo_db.config.variants import SWITCHES
from ppo_db.errors import UsageError, suggest
from ppo_db.migrations import migrate_typed
from ppo_db.studies.axes import value_text
from ppo_db.studies.grid import MOST_RUNS, Game, Study, usual_spelling
from ppo_db.studies.shipped_files import SHIPPED_STUDIES

_DEFAULTS: dict[str, Any] = {"games": [], "variants": ["clean"], "bonuses": ["db"], "seeds": [0]}
_EXAMPLES = {"games": '["Alien", "Pong"]', "variants": '["clean", "box"]', "bonuses": '["db", "icm"]', "seeds": [0, 1]}
_AXIS_OF = {"env": "games", "seed": "seeds"} | dict.fromkeys(SWITCHES.values(), "variants")
_SUBSETS = ("variants", "bonuses", "seeds")


def read_study(name: str) -> Study:
    """Reads the shipped study of that name, or else the file at that path."""
    path = SHIPPED_STUDIES.get(name) or Path(name).expanduser()
    if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises for a name that is too long.)
        raise UsageError(f"{name} is neither a file nor a shipped study. {suggest(name, SHIPPED_STUDIES)}")
    content = migrate_typed(read_toml(path))
    try:
        return _study(content)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from error


def read_settings(where: str, table: Any, *, shared: bool = True) -> dict[str, Any]:
    """Reads a table of settings, which errors call `where`. One that is `shared` by all entries cannot set `bonus`."""
    if not isinstance(table, Mapping):
        raise UsageError(f"{where} must be a table of settings, such as lr = 1e-4.")
    settings = canonical(table)
    axis_of = _AXIS_OF | {axis: axis for axis in _DEFAULTS} | ({"bonus": "bonuses"} if shared else {})
    for name in settings:
        if name in axis_of:
            raise UsageError(f"{where} cannot set {name}. Use the list {axis_of[name]}, above any [table].")
        if name == "solved" and isinstance(settings[name], Mapping):
            raise UsageError(f'{where} cannot set solved. A goal belongs in its game\'s table, [game."ID"].')
    return settings


def read_axes(where: str, table: Any) -> dict[str, list[Any]]:
    """Reads a table that gives a list of values for each of its settings."""
    if not isinstance(table, Mapping):
        raise UsageError(f'{where} must be a table of lists, such as algo = ["ppo", "a2c"].')
    axes = read_settings(where, table)
    if not any(spelling.replace("-", "_") == "total_envs" for spelling in table):
        axes.pop("total_envs", None)  # `canonical` adds it beside envs_per_process.
    for name, values in axes.items():
        if not isinstance(values, list) or not values:
            raise UsageError(f"{where} needs a list of values for {name}, such as {name} = [A, B].")
        for value, count in collections.Counter(map(value_text, values)).items():
            if count > 1:
                raise UsageError(f"{where} lists {value} twice for {name}. Remove one.")
    return axes


def _study(content: dict[str, Any]) -> Study:
    for key in content:
        if key not in (*_DEFAULTS, "settings", "axes", "bonus", "game"):
            tables = '[settings], [axes], [bonus.NAME] and [game."ID"]'
            hint = suggest(key, _DEFAULTS, f"A study has {', '.join(_DEFAULTS)}, {tables}.")
            if key in SETTING_NAMES and key not in _AXIS_OF:
                hint = "Put a setting under [settings], or a list of its values under [axes]."
            raise UsageError(f"unknown key {key!r}. {hint}")
    shared = read_settings("[settings]", content.get("settings", {}))
    game_tables = _game_tables(content.get("game", {}))
    labels = [name for name, table in game_tables.items() if "env" in table]
    axes = {axis: _axis(axis, content.get(axis, default), labels) for axis, default in _DEFAULTS.items()}
    bonus_tables = _bonus_tables("", content.get("bonus", {}), axes["bonuses"])
    for name in game_tables:
        if name not in axes["games"]:
            raise UsageError(f'[game."{name}"] is not used. Add {name!r} to games, or remove the table.')
    games = {name: _game(name, game_tables.get(name, {}), axes) for name in axes["games"]}
    return Study(axes, shared, bonus_tables, games, read_axes("[axes]", content.get("axes", {})))


def _axis(axis: str, entries: Any, labels: Collection[str] = ()) -> list[Any]:
    """Reads one of the lists `games`, `variants`, `bonuses` and `seeds`. `labels` keep their spelling."""
    kind = int if axis == "seeds" else str
    entries = entries if isinstance(entries, list) else []
    if len(entries) > MOST_RUNS:
        raise UsageError(f"{axis} has {len(entries):,} entries, but the limit is {MOST_RUNS:,}. Shorten the list.")
    if axis == "seeds":
        entries = list(map(whole_number, entries))
    if not entries or any(type(entry) is not kind for entry in entries):
        raise UsageError(f"{axis} must be a list, such as {axis} = {_EXAMPLES[axis]}, above any [table].")
    if kind is str:
        kept = labels if axis == "games" else ()
        entries = [entry if entry in kept else usual_spelling(axis, entry) for entry in map(str.strip, entries)]
    for entry, count in collections.Counter(entries).items():
        if count > 1:
            raise UsageError(f"{axis} lists {entry!r} twice. Remove one.")
    return entries


def _bonus_tables(prefix: str, tables: Any, bonuses: Collection[str]) -> dict[str, dict[str, Any]]:
    if not isinstance(tables, dict):
        raise UsageError(f"bonus must be tables such as [{prefix}bonus.icm]. To list them, write bonuses = [...].")
    for name in tables:
        if name not in bonuses:
            raise UsageError(f"[{prefix}bonus.{name}] is not used. Add {name!r} to bonuses, or remove the table.")
    return {name: read_settings(f"[{prefix}bonus.{name}]", table, shared=False) for name, table in tables.items()}


def _game_tables(tables: Any) -> dict[str, dict[str, Any]]:
    """Keys the tables by each game's usual name. If a table has an `env`, its name is a label, and is kept as it is."""
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise UsageError('game must be tables such as [game."Pong"]. Did you mean games? It lists them.')
    named: dict[str, dict[str, Any]] = {}
    for spelling, table in tables.items():
        if not spelling.strip():
            raise UsageError('[game.""] has no name. Give it an entry of games.')
        name = spelling.strip() if "env" in table else usual_spelling("games", spelling.strip())
        if name in named:
            raise UsageError(f"{name} has two [game] tables. Join them.")
        named[name] = table
    return named


def _game(name: str, table: dict[str, Any], axes: Mapping[str, list[Any]]) -> Game:
    key = f'game."{name}"'
    env = table.get("env", name)
    if not isinstance(env, str):
        raise UsageError(f'[{key}] cannot have env = {env!r}. Give a game or a Gymnasium id, such as "CartPole-v1".')
    try:
        env = usual_spelling("games", env)
        subsets = {axis: _subset(axis, table[axis], axes[axis]) for axis in _SUBSETS if axis in table}
        goal = read_goal(table["solved"]) if "solved" in table else None
    except UsageError as error:
        raise UsageError(f"[{key}]: {error}") from error
    bonus_tables = _bonus_tables(f"{key}.", table.get("bonus", {}), subsets.get("bonuses", axes["bonuses"]))
    settings = {name: value for name, value in table.items() if name not in ("env", "solved", "bonus", *_SUBSETS)}
    return Game(env, read_settings(f"[{key}]", settings), bonus_tables, subsets, goal)


def _subset(axis: str, entries: Any, whole: list[Any]) -> set[Any]:
    if not isinstance(entries, list) or not entries:
        raise UsageError(f"{axis} must be a list of some of the study's, such as {axis} = {whole[:1]}.")
    subset = set(_axis(axis, entries))
    if unknown := subset.difference(whole):
        raise UsageError(f"{min(unknown)!r} is not among the study's {axis}. Add it to the list above any [table].")
    return subset
