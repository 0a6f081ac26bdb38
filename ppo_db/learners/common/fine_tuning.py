"""`--init-from`: which weights of a trained agent a new run takes over."""

import re
from typing import Any

import numpy as np

from ppo_db.config.algorithms.on_policy import OnPolicy
from ppo_db.config.plug_ins import is_plug_in
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError
from ppo_db.storage.model import SavedModel
from ppo_db_envs.spec import EnvSpec

_SETTINGS_THAT_DEFINE_VALUES = {
    *("env", "env_kwargs", "wrapper", "mode", "difficulty"),
    *("bonus", "episodic", "standardise_bonus", "int_coeff", "ext_coeff", "two_streams"),
    *("game_reward", "norm_rew", "norm_ext_rew", "gamma", "ext_gamma", "use_news", "end_on_life_loss"),
}
_OPTIONAL = ("policy/simulator/", "policy/opponent/", "policy/central_critic/")
"""Networks that the parent run may lack although it has the same kind of policy. They then start untrained."""


def _architecture(config: Config, spec: EnvSpec) -> dict[str, object]:
    return {
        "the range of returns": [config.algo_settings.get(name) for name in ("v_min", "v_max", "atoms")],
        "the observation shape": spec.observation.shape,
        "the actions": f"{spec.action.size} {'discrete' if spec.action.is_discrete else 'continuous'}",
        "the choices": spec.action.choices,
        "find_images": bool(spec.observation.pictures),
        "pad_images": spec.observation.padded,
        "action_mask": config.action_mask,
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
    """Returns the defaults that a fine-tuned run must change, so that its parent's weights keep their meaning."""
    parent = SavedModel.read(source)
    # Actions with bounds of ±1 are the same whether or not they are scaled.
    had = {
        "find_images": parent.config.find_images,
        "pad_images": parent.config.pad_images,
        "scale_actions": parent.config.scale_actions or parent.spec.action.has_unit_bounds,
    }
    unmasked = {"action_mask": "none"} if parent.config.action_mask == "none" else {}
    of_bonus = {} if parent.config.bonus == "none" else {"bonus_network": parent.config.bonus_network}
    # A plug-in is code, which only the user may name.
    of_policy = {} if is_plug_in(parent.config.network) else {"network": parent.config.network}
    return {name: False for name in had if not had[name]} | unmasked | of_bonus | of_policy


def read_parent(config: Config, spec: EnvSpec) -> SavedModel:
    parent = SavedModel.read_trained(config.init_from)
    if parent.config.algorithm.policy_kind != config.algorithm.policy_kind:
        raise UsageError(
            f"cannot start from {config.init_from}: {parent.config.algo} learns {parent.config.algorithm.policy_kind}, "
            f"and {config.algo} {config.algorithm.policy_kind}. Use --algo {parent.config.algo}, or another run."
        )
    theirs, ours = _architecture(parent.config, parent.spec), _architecture(config, spec)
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


def _value_definition(config: Config) -> dict[str, Any]:
    """Returns all that decides what a critic predicts. On-policy algorithms share one kind of critic; others do not."""
    critics = None if isinstance(config.algorithm, OnPolicy) else (config.algo, config.algo_settings.get("critics"))
    return config.model_dump(include=_SETTINGS_THAT_DEFINE_VALUES) | {"critics": critics}


def inherit(parent: SavedModel, config: Config, fresh: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns `fresh` with the parent's policy and input scaling, and its bonus and critics if those still apply."""
    skipped = tuple(part for part in _OPTIONAL if not any(f"/{part}" in f"/{name}" for name in parent.weights))
    if parent.config.bonus != config.bonus:
        skipped += ("bonus/",)
    if parent.config.episodic != config.episodic:
        skipped += ("factor/",)
    if _value_definition(parent.config) != _value_definition(config):
        skipped += ("policy/value/", "policy/critics/", "policy/central_critic/value/")
    inherited = {name: parent.weights.get(name) for name in fresh if not _as_in_one_agent(name).startswith(skipped)}
    for name, weight in inherited.items():
        if weight is None or weight.shape != fresh[name].shape:
            raise UsageError(f"cannot start from {config.init_from}: the shape of {name} differs. Use its settings.")
    return fresh | {name: parent.weights[name] for name in inherited}


def _as_in_one_agent(name: str) -> str:
    """Strips the prefix that a weight's name has if its agent is part of a team or a hierarchy."""
    return re.sub(r"^policy/(parts/\d+|manager|worker)/", "", name)


def inherited_memories(parent: SavedModel, config: Config) -> dict[str, Any]:
    """Returns the lifelong memories of the parent's bonus and factor, if this run has them with the same settings."""
    same = {
        "bonus": (parent.config.bonus, parent.config.bonus_settings) == (config.bonus, config.bonus_settings),
        "factor": (parent.config.episodic, parent.config.episodic_settings)
        == (config.episodic, config.episodic_settings),
    }
    return {name: memory for name, memory in parent.memories.items() if same[name.rpartition("/")[2]]}
