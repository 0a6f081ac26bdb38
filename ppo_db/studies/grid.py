"""A study: a grid of games, variants, bonuses, seeds and any settings, with the settings of each run."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple, Self

from ppo_db.analysis.reading.goals import Goal
from ppo_db.analysis.reading.logged_run import FLOOR
from ppo_db.analysis.reading.methods import ENV_SETTINGS, MEASURING_SETTINGS
from ppo_db.analysis.text import whole_number
from ppo_db.config.bonuses.table import BUILT_IN, LEARNED_REWARDS
from ppo_db.config.environment import identify
from ppo_db.config.peers import our_name_for
from ppo_db.config.sources import canonical
from ppo_db.config.variants import game_name, variant_name, variant_switches
from ppo_db.errors import UsageError, suggest
from ppo_db.studies.axes import Point, names_taken_by, spelt

_FLOOR_SETTINGS = ENV_SETTINGS | MEASURING_SETTINGS
"""Random play has the same env and is measured alike, but needs nothing else of the study."""
MOST_RUNS = 20_000
"""In one sweep. Each run's settings are checked before the first starts, which takes milliseconds apiece."""


def _bonus_names(settings: Mapping[str, Any]) -> list[str]:
    """Without demos, the name of a learned reward is free for a label."""
    return [*BUILT_IN, "none", *(LEARNED_REWARDS if "demos" in settings else ())]


def usual_spelling(axis: str, entry: str) -> str:
    """`ms_pacman` is `MsPacman`, `sticky+box` is `box+sticky`, and the seed `1e3` is `1000`."""
    if axis == "variants":
        return variant_name(variant_switches(entry))
    if axis == "seeds" and (seed := whole_number(entry)) is not None:
        return str(seed)
    if axis != "games":
        return entry
    identity = identify(entry)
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
        return all(entry in self.subsets[axis] for axis, entry in entries.items() if axis in self.subsets)


class Place(NamedTuple):
    """Where a run lies in the grid."""

    game: str
    variant: str
    entry: str  # Of `bonuses`.
    seed: int
    point: Point


@dataclasses.dataclass(frozen=True)
class Study:
    axes: dict[str, list[Any]]
    settings: dict[str, Any]
    own_settings: dict[str, dict[str, Any]]  # By entry of `bonuses`.
    games: dict[str, Game]
    changes: dict[str, Any] = dataclasses.field(default_factory=dict)  # From --set.
    setting_axes: dict[str, list[Any]] = dataclasses.field(default_factory=dict)  # From [axes] and --axis.

    def changed(self, settings: Mapping[str, Any]) -> Self:
        return dataclasses.replace(self, changes=self.changes | dict(settings))

    def varied(self, axes: Mapping[str, list[Any]]) -> Self:
        """With these axes added or replaced. Each must apply to some run, so call it before `selected`."""
        study = dataclasses.replace(self, setting_axes=self.setting_axes | dict(axes))
        if math.prod(map(len, study.setting_axes.values())) > MOST_RUNS:
            raise study._too_large()
        for name in study.setting_axes:
            if name in study.changes:
                raise UsageError(f"--set cannot change {name}, which is an axis. Choose values with --axis {name}=A,B.")
            study._check_use(name)
        return study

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

    def grid(self) -> Iterator[Place]:
        """Seed by seed, so that a study that is cut short still compares everything."""
        axes = (self.axes[axis] for axis in ("seeds", "games", "variants", "bonuses"))
        points = functools.cache(self._points)
        for seed, game, variant, entry in itertools.product(*axes):
            if self.games[game].takes(variants=variant, bonuses=entry, seeds=seed):
                yield from (Place(game, variant, entry, seed, point) for point in points(game, entry))

    def check_size(self) -> None:
        if len(list(itertools.islice(self.grid(), MOST_RUNS + 1))) > MOST_RUNS:
            raise self._too_large()

    def settings_of(self, place: Place) -> dict[str, Any]:
        settings = self._layered(place.game, place.entry, place.point)
        return {"env": settings["env"], "seed": place.seed} | settings | variant_switches(place.variant)

    def _layered(self, game: str, entry: str, point: Point) -> dict[str, Any]:
        """Each overrides the one before: [settings], [game.ID], --set and axes, [bonus.NAME], [game.ID.bonus.NAME]."""
        settings = self.settings | self.games[game].settings | self.changes | canonical(point)
        if entry == FLOOR:
            settings = {name: settings[name] for name in settings if name in _FLOOR_SETTINGS} | {"preset": "random"}
        elif entry in _bonus_names(settings | self._own(game, entry)) or ":" in entry or entry not in self.own_settings:
            settings = settings | {"bonus": entry}
        return {"env": self.games[game].env} | settings | self._own(game, entry)

    def _own(self, game: str, entry: str) -> dict[str, Any]:
        return self.own_settings.get(entry, {}) | self.games[game].own_settings.get(entry, {})

    def _points(self, game: str, entry: str) -> list[Point]:
        """An axis passes over the runs that lack its setting, and those whose entry fixes it."""
        points = {}
        for whole, taken in self._names_by_point(game, entry):
            point = {name: whole[name] for name in whole if name in taken and name not in self._own(game, entry)}
            points[spelt(point)] = point
        return list(points.values()) or [{}]

    def _names_by_point(self, game: str, entry: str) -> Iterator[tuple[Point, Set[str]]]:
        """Each combination of all axes' values, with the settings that its run takes from the study."""
        for values in itertools.product(*self.setting_axes.values()) if self.setting_axes else ():
            whole = dict(zip(self.setting_axes, values, strict=True))
            yield whole, _FLOOR_SETTINGS if entry == FLOOR else names_taken_by(self._layered(game, entry, whole))

    def _check_use(self, axis: str) -> None:
        known: set[str] = set()
        for game, entry in itertools.product(self.axes["games"], self.axes["bonuses"]):
            for _, taken in self._names_by_point(game, entry) if self.games[game].takes(bonuses=entry) else ():
                if axis in taken and axis not in self._own(game, entry):
                    return
                known |= taken
        if axis in known:
            raise UsageError(f"the axis {axis} varies no run, since [bonus] tables fix it. Remove it from one of them.")
        hint = our_name_for(axis, known) or suggest(
            axis, known, "ppo-db train --help-all lists the settings of each algo and bonus."
        )
        raise UsageError(f"the axis {axis!r} is not a setting of any run of this study. {hint}")

    def _too_large(self) -> UsageError:
        axes = self.axes | {f"values of {name}": values for name, values in self.setting_axes.items()}
        sizes = " × ".join(f"{len(entries):,} {axis}" for axis, entries in axes.items() if len(entries) > 1)
        return UsageError(
            f"{sizes} make more runs than the limit of {MOST_RUNS:,} for one sweep. "
            "Shorten a list, or sweep a part at a time with --games, --seeds or --axis."
        )
