"""`--init-from`: which weights of a trained agent a new run takes over."""

import re
from typing import Any

import numpy as np

from ppo_db.config.algorithms.on_policy import OnPolicy
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError
from ppo_db.storage.model import SavedModel
from ppo_db_envs.spec import EnvSpec

_MEANING_OF_VALUES = {
    *("env", "env_kwargs", "wrapper", "mode", "difficulty"),
    *("bonus", "episodic", "standardise_bonus", "int_coeff", "ext_coeff", "two_streams"),
    *("game_reward", "norm_rew", "norm_ext_rew", "gamma", "ext_gamma", "use_news", "end_on_life_loss"),
}
_OPTIONAL = ("policy/simulator/", "policy/opponent/", "policy/central_critic/")
"""Networks that a parent with the same kind of policy may lack."""


def _shapes(config: Config, spec: EnvSpec) -> dict[str, object]:
    return {
        "the range of returns": [config.algo_settings.get(name) for name in ("v_min", "v_max", "atoms")],
        "the observation shape": spec.observation.shape,
        "the actions": f"{spec.action.size} {'discrete' if spec.action.is_discrete else 'continuous'}",
        "the choices": spec.action.choices,
        "find_images": bool(spec.observation.pictures),
        "network": config.network,
        "hidden": config.hidden,
        "activation": config.activation,
        "network_settings": config.network_settings,
        "recurrent": config.recurrent,
        "squash": config.squash,
        **{name: config.algo_settings.get(name) for name in ("share_weights", "position", "subgoal_distance", "stay")},
        "input_scaling": config.input_scaling,
    }


def inherited_settings(source: str) -> dict[str, Any]:
    """The defaults that a fine-tuned run must change, or its parent's weights would mean something else."""
    parent = SavedModel.read(source)
    # With bounds of ±1, the parent has learned just what it would have with scaled actions.
    had = {
        "find_images": parent.config.find_images,
        "scale_actions": parent.config.scale_actions or parent.spec.action.has_unit_bounds,
    }
    return {name: False for name in had if not had[name]}


def read_parent(config: Config, spec: EnvSpec) -> SavedModel:
    parent = SavedModel.read(config.init_from)
    if parent.config.algorithm.policy_kind != config.algorithm.policy_kind:
        raise UsageError(
            f"cannot start from {config.init_from}: {parent.config.algo} learns {parent.config.algorithm.policy_kind}, "
            f"and {config.algo} {config.algorithm.policy_kind}. Use --algo {parent.config.algo}, or another run."
        )
    theirs, ours = _shapes(parent.config, parent.spec), _shapes(config, spec)
    if not (parent.spec.action.has_unit_bounds or spec.action.has_unit_bounds):
        theirs["scale_actions"], ours["scale_actions"] = parent.config.scale_actions, config.scale_actions
    if differences := [
        f"{name}: {theirs[name]} there, {ours[name]} here" for name in ours if theirs[name] != ours[name]
    ]:
        raise UsageError(
            f"cannot start from {config.init_from}, whose shapes differ ({'; '.join(differences)}). "
            "Use its settings, or another run."
        )
    return parent


def _meaning_of_values(config: Config) -> dict[str, Any]:
    """All on-policy algorithms learn the same value. Each other one has critics of its own kind."""
    critics = None if isinstance(config.algorithm, OnPolicy) else (config.algo, config.algo_settings.get("critics"))
    return config.model_dump(include=_MEANING_OF_VALUES) | {"critics": critics}


def inherit(parent: SavedModel, config: Config, fresh: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The parent's policy and input scaling. Its bonus and critics come too, if they mean the same here."""
    skipped = tuple(part for part in _OPTIONAL if not any(f"/{part}" in f"/{name}" for name in parent.weights))
    if parent.config.bonus != config.bonus:
        skipped += ("bonus/",)
    if parent.config.episodic != config.episodic:
        skipped += ("factor/",)
    if _meaning_of_values(parent.config) != _meaning_of_values(config):
        skipped += ("policy/value/", "policy/critics/", "policy/central_critic/value/")
    inherited = {name: parent.weights.get(name) for name in fresh if not _as_in_one_agent(name).startswith(skipped)}
    for name, weight in inherited.items():
        if weight is None or weight.shape != fresh[name].shape:
            raise UsageError(f"cannot start from {config.init_from}: the shape of {name} differs. Use its settings.")
    return fresh | {name: parent.weights[name] for name in inherited}


def _as_in_one_agent(name: str) -> str:
    """A weight's name within its own agent, if that is part of a team or a hierarchy."""
    return re.sub(r"^policy/(parts/\d+|manager|worker)/", "", name)


def inherited_memories(parent: SavedModel, config: Config) -> dict[str, Any]:
    """The lifelong memories of the parent's bonus and factor, where this run has the same ones on the same settings."""
    same = {
        "bonus": (parent.config.bonus, parent.config.bonus_settings) == (config.bonus, config.bonus_settings),
        "factor": (parent.config.episodic, parent.config.episodic_settings)
        == (config.episodic, config.episodic_settings),
    }
    return {name: memory for name, memory in parent.memories.items() if same[name.rpartition("/")[2]]}
