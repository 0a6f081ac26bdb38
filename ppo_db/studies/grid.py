"""A study: a grid of games, variants, bonuses and seeds, with the settings of each run."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from ppo_db.analysis.goals import Goal
from ppo_db.analysis.logged_run import FLOOR
from ppo_db.analysis.methods import ENV_SETTINGS, MEASURING_SETTINGS
from ppo_db.analysis.text import whole_number
from ppo_db.analysis.variants import game_name, variant_name, variant_switches
from ppo_db.config.bonus_settings import BUILT_IN
from ppo_db.config.environment import identify
from ppo_db.errors import UsageError, suggest
from ppo_db_envs.errors import UnusableEnv

_FLOOR_SETTINGS = ENV_SETTINGS | MEASURING_SETTINGS
"""Random play has the same env and is measured alike, but needs nothing else of the study."""
MOST_RUNS = 20_000
"""In one sweep. Each run's settings are checked before the first starts, which takes milliseconds apiece."""


def usual_spelling(axis: str, entry: str) -> str:
    """`ms_pacman` is `MsPacman`, `sticky+box` is `box+sticky`, and the seed `1e3` is `1000`."""
    if axis == "variants":
        return variant_name(variant_switches(entry))
    if axis == "seeds" and (seed := whole_number(entry)) is not None:
        return str(seed)
    if axis != "games":
        return entry
    try:
        identity = identify(entry)
    except UnusableEnv as error:
        raise UsageError(str(error)) from error
    game = game_name(identity["env"])
    if "sticky" in identity:
        raise UsageError(f"{entry} promises sticky actions. Write {game}, and the variant sticky.")
    return game


@dataclasses.dataclass(frozen=True)
class Game:
    """What a study says of one entry of its `games`."""

    env: str
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    own_settings: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)  # By entry of `bonuses`.
    subsets: dict[str, set[Any]] = dataclasses.field(default_factory=dict)  # By axis.
    goal: Goal | None = None

    def takes(self, **entries: Any) -> bool:
        return all(entries[axis] in subset for axis, subset in self.subsets.items())


@dataclasses.dataclass(frozen=True)
class Study:
    axes: dict[str, list[Any]]
    settings: dict[str, Any]
    own_settings: dict[str, dict[str, Any]]  # By entry of `bonuses`.
    games: dict[str, Game]
    changes: dict[str, Any] = dataclasses.field(default_factory=dict)  # From --set.

    def changed(self, settings: Mapping[str, Any]) -> Self:
        return dataclasses.replace(self, changes=self.changes | dict(settings))

    def selected(self, chosen: Mapping[str, Sequence[str]]) -> Self:
        axes = dict(self.axes)
        for axis, spellings in chosen.items():
            known = list(map(str, axes[axis]))
            names = [name if name in known else usual_spelling(axis, name) for name in map(str.strip, spellings)]
            for name in names:
                if name not in known:
                    raise UsageError(f"{name!r} is not among the study's {axis}. {suggest(name, known)}")
            axes[axis] = [entry for entry in axes[axis] if str(entry) in names]
        part = dataclasses.replace(self, axes=axes)
        if not any(part.grid()):
            raise UsageError("that part of the study has no run: its [game] tables leave them all out. Choose more.")
        return part

    def grid(self) -> Iterator[tuple[str, str, str, int]]:
        """Seed by seed, so that a study that is cut short still compares everything."""
        axes = (self.axes[axis] for axis in ("seeds", "games", "variants", "bonuses"))
        for seed, game, variant, method in itertools.product(*axes):
            if self.games[game].takes(variants=variant, bonuses=method, seeds=seed):
                yield game, variant, method, seed

    def check_size(self) -> None:
        if len(list(itertools.islice(self.grid(), MOST_RUNS + 1))) > MOST_RUNS:
            sizes = " × ".join(f"{len(entries):,} {axis}" for axis, entries in self.axes.items() if len(entries) > 1)
            raise UsageError(
                f"{sizes} make more runs than the limit of {MOST_RUNS:,} for one sweep. "
                "Shorten a list, or sweep a part at a time with --games or --seeds."
            )

    def settings_of(self, game: str, variant: str, method: str, seed: int) -> dict[str, Any]:
        """Each layer overrides the one before: [settings], [game.ID], --set, [bonus.NAME], [game.ID.bonus.NAME]."""
        entry = self.games[game]
        settings = self.settings | entry.settings | self.changes
        own = self.own_settings.get(method, {}) | entry.own_settings.get(method, {})
        if method == FLOOR:
            settings = {name: settings[name] for name in settings if name in _FLOOR_SETTINGS} | {"preset": "random"}
        elif method in (*BUILT_IN, "none") or ":" in method or method not in self.own_settings:
            settings = settings | {"bonus": method}
        return {"env": entry.env, "seed": seed} | settings | own | variant_switches(variant)
