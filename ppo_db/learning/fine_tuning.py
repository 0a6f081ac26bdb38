"""`--init-from`: which weights of a trained agent a new run takes over."""

from typing import Any

import numpy as np

from ppo_db.config.schema import Config
from ppo_db.errors import UsageError
from ppo_db.runs.model import SavedModel
from ppo_db_envs.spec import EnvSpec


def _shapes(config: Config, spec: EnvSpec) -> dict[str, object]:
    return {
        "the observation shape": spec.observation.shape,
        "the actions": f"{spec.action.size} {'discrete' if spec.action.is_discrete else 'continuous'}",
        "network": config.network,
        "recurrent": config.recurrent,
        "input_scaling": config.input_scaling,
    }


def read_parent(config: Config, spec: EnvSpec) -> SavedModel:
    parent = SavedModel.read(config.init_from)
    theirs, ours = _shapes(parent.config, parent.spec), _shapes(config, spec)
    if differences := [
        f"{name}: {theirs[name]} there, {ours[name]} here" for name in ours if theirs[name] != ours[name]
    ]:
        raise UsageError(
            f"cannot start from {config.init_from}, whose shapes differ ({'; '.join(differences)}). "
            "Use its settings, or another run."
        )
    return parent


def inherit(parent: SavedModel, config: Config, fresh: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The parent's policy and input scaling. Its bonus and value head come too, if they mean the same here."""
    skipped: tuple[str, ...] = ()
    if parent.config.bonus != config.bonus:
        skipped += ("bonus/",)
    if parent.config.episodic != config.episodic:
        skipped += ("factor/",)
    if parent.config.two_streams != config.two_streams:
        skipped += ("policy/value/",)
    inherited = {name: parent.weights.get(name) for name in fresh if not name.startswith(skipped)}
    for name, weight in inherited.items():
        if weight is None or weight.shape != fresh[name].shape:
            raise UsageError(f"cannot start from {config.init_from}: the shape of {name} differs. Use its settings.")
    return fresh | {name: parent.weights[name] for name in inherited}


def inherited_memories(parent: SavedModel, config: Config) -> dict[str, Any]:
    """The lifelong memories of the parent's bonus and factor, where this run has the same ones on the same settings."""
    same = {
        "bonus": (parent.config.bonus, parent.config.bonus_settings) == (config.bonus, config.bonus_settings),
        "factor": (parent.config.episodic, parent.config.episodic_settings)
        == (config.episodic, config.episodic_settings),
    }
    return {name: memory for name, memory in parent.memories.items() if same[name]}
