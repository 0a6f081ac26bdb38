"""Works out which runs a study has, and the settings of each.

An "entry" is one item of the study's `bonuses`. It names a bonus, random play, or a [bonus.NAME] table of settings.
"""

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
from ppo_db.config.protocols import protocol_settings
from ppo_db.config.sources import canonical
from ppo_db.config.variants import game_name, variant_name, variant_switches
from ppo_db.errors import UsageError, suggest
from ppo_db.studies.axes import Point, names_taken_by, sticky_defaults, value_text

_FLOOR_SETTINGS = ENV_SETTINGS | MEASURING_SETTINGS
"""Random play takes only these settings from the study, so that it has the same env and is measured alike."""
MOST_RUNS = 20_000
"""The limit for one sweep, which spends milliseconds on checking each run's settings before the first run starts."""


def usual_spelling(axis: str, name: str) -> str:
    """Turns the game `ms_pacman` into `MsPacman`, `sticky+box` into `box+sticky`, and the seed `1e3` into `1000`."""
    if axis == "variants":
        return variant_name(variant_switches(name))
    if axis == "seeds" and (seed := whole_number(name)) is not None:
        return str(seed)
    if axis != "games":
        return name
    identity = identify(name)
    game = game_name(identity["env"])
    if "sticky" in identity:
        raise UsageError(f"{name} promises sticky actions. Write {game}, and the variant sticky.")
    return game


@dataclasses.dataclass(frozen=True)
class Game:
    """The content of one [game.ID] table. `subsets` limits the game to some variants, bonuses or seeds."""

    env: str
    settings: dict[str, Any]
    bonus_tables: dict[str, dict[str, Any]]
    subsets: dict[str, set[Any]]
    goal: Goal | None

    def takes(self, **items: Any) -> bool:
        return all(item in self.subsets[axis] for axis, item in items.items() if axis in self.subsets)


class Place(NamedTuple):
    """Where a run lies in the grid."""

    game: str
    variant: str
    entry: str
    seed: int
    point: Point


@dataclasses.dataclass(frozen=True)
class Study:
    axes: dict[str, list[Any]]  # The lists `games`, `variants`, `bonuses` and `seeds`.
    settings: dict[str, Any]
    bonus_tables: dict[str, dict[str, Any]]  # The [bonus.NAME] tables.
    games: dict[str, Game]
    setting_axes: dict[str, list[Any]]  # From [axes] and --axis.
    changes: dict[str, Any] = dataclasses.field(default_factory=dict)  # From --set.

    def changed(self, settings: dict[str, Any], axes: dict[str, list[Any]]) -> Self:
        """Applies --set and --axis. Each axis must vary some run of the whole study, so `selected` comes after."""
        study = dataclasses.replace(self, changes=settings, setting_axes=self.setting_axes | axes)
        if math.prod(map(len, study.setting_axes.values())) > MOST_RUNS:
            raise study._too_large()
        for name in study.setting_axes:
            if name in settings:
                raise UsageError(f"--set cannot change {name}, which is an axis. Choose values with --axis {name}=A,B.")
            study._check_use(name)
        return study

    def selected(self, chosen: Mapping[str, Sequence[str]]) -> Self:
        """Returns the part of the study that has only the chosen games, variants, bonuses and seeds."""
        axes = dict(self.axes)
        for axis, spellings in chosen.items():
            known = list(map(str, axes[axis]))
            names = [name if name in known else usual_spelling(axis, name) for name in map(str.strip, spellings)]
            for name in names:
                if name not in known:
                    raise UsageError(f"{name!r} is not among the study's {axis}. {suggest(name, known)}")
            axes[axis] = [item for item in axes[axis] if str(item) in names]
        part = dataclasses.replace(self, axes=axes)
        runs = len(list(itertools.islice(part.grid(), MOST_RUNS + 1)))
        if runs > MOST_RUNS:
            raise part._too_large()
        if not runs:
            raise UsageError("that part of the study has no run: its [game] tables leave them all out. Choose more.")
        return part

    def grid(self) -> Iterator[Place]:
        """Yields the runs seed by seed, so that a study that is cut short still compares all methods."""
        axes = (self.axes[axis] for axis in ("seeds", "games", "variants", "bonuses"))
        points = functools.cache(self._points)
        for seed, game, variant, entry in itertools.product(*axes):
            if self.games[game].takes(variants=variant, bonuses=entry, seeds=seed):
                yield from (Place(game, variant, entry, seed, point) for point in points(game, entry))

    def settings_of(self, place: Place) -> dict[str, Any]:
        settings = self._layered(place.game, place.entry, place.point)
        if isinstance(route := settings.get("route"), str):
            settings["route"] = route.replace("{seed}", str(place.seed)).replace("{game}", place.game)
        switches = variant_switches(place.variant)
        switches["sticky"] |= (settings | protocol_settings(settings.get("protocol", ""))).get("sticky", False)
        return {"env": settings["env"], "seed": place.seed} | settings | switches

    def _layered(self, game: str, entry: str, point: Point) -> dict[str, Any]:
        """Merges [settings], [game.ID], --set, the axes, [bonus.NAME] and [game.ID.bonus.NAME]. The last one wins."""
        settings = self.settings | self.games[game].settings | self.changes | canonical(point)
        fixed = self._fixed_by(game, entry)
        is_learned_reward = entry in LEARNED_REWARDS and "demos" in settings | fixed  # Without demos, it is a label.
        if not settings.get("protocol"):
            # Every variant sets `sticky`, so `clean` would otherwise turn off what is a default of the method.
            settings |= sticky_defaults({"env": self.games[game].env} | settings | fixed)
        if entry == FLOOR:
            settings = {name: settings[name] for name in settings if name in _FLOOR_SETTINGS} | {"preset": "random"}
        elif entry in (*BUILT_IN, "none") or is_learned_reward or ":" in entry or entry not in self.bonus_tables:
            settings = settings | {"bonus": entry}
        return {"env": self.games[game].env} | settings | fixed

    def _fixed_by(self, game: str, entry: str) -> dict[str, Any]:
        return self.bonus_tables.get(entry, {}) | self.games[game].bonus_tables.get(entry, {})

    def _points(self, game: str, entry: str) -> list[Point]:
        """Returns the points to run. An axis is left out if the run lacks that setting, or if its entry fixes it."""
        if not self.setting_axes:
            return [{}]
        points = {}
        for whole, taken in self._names_by_point(game, entry):
            point = {name: whole[name] for name in whole if name in taken and name not in self._fixed_by(game, entry)}
            points[value_text(point)] = point
        return list(points.values())

    def _names_by_point(self, game: str, entry: str) -> Iterator[tuple[Point, Set[str]]]:
        """Yields each combination of the axes' values, with the names of the settings that such a run has."""
        for values in itertools.product(*self.setting_axes.values()):
            whole = dict(zip(self.setting_axes, values, strict=True))
            yield whole, _FLOOR_SETTINGS if entry == FLOOR else names_taken_by(self._layered(game, entry, whole))

    def _check_use(self, axis: str) -> None:
        """Refuses an axis that varies no run."""
        known: set[str] = set()
        for game, entry in itertools.product(self.axes["games"], self.axes["bonuses"]):
            if not self.games[game].takes(bonuses=entry):
                continue
            for _, taken in self._names_by_point(game, entry):
                if axis in taken and axis not in self._fixed_by(game, entry):
                    return
                known |= taken
        if axis in known:
            raise UsageError(f"the axis {axis} varies no run, since [bonus] tables fix it. Remove it from one of them.")
        listing = "ppo-db train --help-all lists the settings of each algo and bonus."
        hint = our_name_for(axis, known) or suggest(axis, known, listing)
        raise UsageError(f"the axis {axis!r} is not a setting of any run of this study. {hint}")

    def _too_large(self) -> UsageError:
        axes = self.axes | {f"values of {name}": values for name, values in self.setting_axes.items()}
        sizes = " × ".join(f"{len(entries):,} {axis}" for axis, entries in axes.items() if len(entries) > 1)
        return UsageError(
            f"{sizes} make more runs than the limit of {MOST_RUNS:,} for one sweep. "
            "Shorten a list, or sweep a part at a time with --games, --seeds or --axis."
        )
