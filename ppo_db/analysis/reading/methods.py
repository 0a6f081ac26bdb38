"""Decides which runs are seeds of one method, so that runs with other settings are never averaged together."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from ppo_db.analysis.reading.logged_run import FLOOR, Run
from ppo_db.analysis.text import natural_order
from ppo_db.config.addresses import Address
from ppo_db.config.bonuses.table import loss_weights
from ppo_db.config.protocols import USUAL_NOOPS
from ppo_db.config.resuming import CHANGEABLE_ON_RESUME
from ppo_db.config.schema import AtariSettings, EnvSettings
from ppo_db.config.variants import SWITCHES, game_name, variant_name

Key = TypeVar("Key", bound=Hashable)

GRID_SETTINGS = frozenset({"env", "env_kind", "seed", *SWITCHES.values()})
"""These settings choose the game, the variant and the seed, so they never make another method."""
ENV_SETTINGS = frozenset({*EnvSettings.model_fields, *AtariSettings.model_fields})
MEASURING_SETTINGS = frozenset({"coverage_key", "info_keys"})
NO_EFFECT_ON_LEARNING = (
    (CHANGEABLE_ON_RESUME - {"demos"})
    | MEASURING_SETTINGS
    | {"nlumps", "eager", "skip_repeats", "device", "callback", "track", "dyn_from_pixels", "layernorm"}
    | {"bonus_recipe", "protocol"}  # They act only through the settings that they change.
)
TUNED_PER_GAME = ("loss_kl_weight", "loss_nce_weight")


def grouped(runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def contest_of(run: Run) -> tuple[str, str, bool]:
    """Runs are rivals if this is the same for them. A search is no rival of a policy."""
    return run.game, run.variant, run.is_search


def setting_names(runs: Iterable[Run]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run.settings))


def setting_text(value: Any) -> str:
    return "" if value is None else str(value)


def method_order(method: str) -> tuple[bool, bool, list[Any]]:
    """A sort key that puts the Dynamic Bottleneck's methods first and random play last."""
    return not method.startswith("db"), method.startswith(FLOOR), natural_order(method)


def name_methods(runs: Sequence[Run]) -> None:
    """Extends each run's method by the fewest settings that tell apart the runs on one game: `db, lr=0.001`."""
    for same_name in grouped((run for run in runs if run.settings), lambda run: run.method).values():
        labels = [run.method for run in same_name]
        for name in setting_names(same_name):
            if name in GRID_SETTINGS or name in NO_EFFECT_ON_LEARNING:
                continue
            values = [setting_text(run.settings.get(name)) for run in same_name]
            if name in TUNED_PER_GAME and _tells_apart(same_name, labels, values):
                values = [
                    "" if _is_usual_for_game(run, name) else setting_text(run.settings[name]) for run in same_name
                ]
            if name == "noop_max":  # Its default belongs to the variant.
                values = ["" if _has_usual_noops(run) else value for run, value in zip(same_name, values, strict=True)]
            if name in ("init_from", "route"):
                values = _without_own_seeds(same_name, values)
            if name == "demos":
                values = _one_path_for_each_dataset(same_name, values)
            if _tells_apart(same_name, labels, values):
                labels = [f"{a}, {name}={b}" if b else a for a, b in zip(labels, values, strict=True)]
        for run, label in zip(same_name, labels, strict=True):
            run.method = label


def _without_own_seeds(runs: Sequence[Run], parents: list[str]) -> list[str]:
    """Runs are averaged together if only the seed of their parent or route differs, as in `base-1` and `base-2`."""

    def without_seed(run: Run, parent: str) -> str:
        folder = Address.of(parent).run  # The episode and the step that may follow it hold other numbers.
        return parent.replace(folder, re.sub(rf"(?<!\d){run.seed}(?=\D*$)", "SEED", folder), 1)

    general = list(map(without_seed, runs, parents))
    return general if all(new != old for new, old in zip(general, parents, strict=True) if old) else parents


def _one_path_for_each_dataset(runs: Sequence[Run], paths: list[str]) -> list[str]:
    """A dataset's content counts, and not its place, so a copy of it makes no other method."""
    first: dict[str, str] = {}
    return [first.setdefault(run.settings.get("dataset", path), path) for run, path in zip(runs, paths, strict=True)]


def _tells_apart(runs: Sequence[Run], labels: Sequence[str], values: Sequence[str]) -> bool:
    """Whether two runs have the same game and label, but different values."""
    groups = [(run.game, label) for run, label in zip(runs, labels, strict=True)]
    return len(set(zip(groups, values, strict=True))) > len(set(groups))


def _has_usual_noops(run: Run) -> bool:
    return run.settings.get("noop_max") == (0 if run.settings.get("sticky") else USUAL_NOOPS)


def _is_usual_for_game(run: Run, name: str) -> bool:
    """The paper's weights for each game are those of `db` alone."""
    usual = loss_weights(game_name(run.settings["env"]), variant_name(run.settings))[name]
    return name not in run.settings or (run.settings.get("bonus") == "db" and run.settings[name] == usual)
