"""Names an env that a Python function made, so that runs on different envs are never taken for one game."""

import re
from typing import Any

import gymnasium
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from ppo_db_envs.atari import AtariEnv, AtariOptions

_ADDED_BY_MAKE = (OrderEnforcing, PassiveEnvChecker, TimeLimit)


def name_of(env: gymnasium.Env) -> str:
    """What tells this env from others: its id or class, its arguments if it has an id, and its wrappers."""
    layers = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    core = layers.pop()
    name = type(core).__name__
    if isinstance(core, AtariEnv):
        changed = {key: value for key, value in vars(core.options).items() if value != getattr(AtariOptions, key)}
        name = _with_arguments(core.game.env_id, changed)
    elif core.spec is not None:
        usual = gymnasium.registry.get(core.spec.id, core.spec)
        given = {
            key: value for key, value in core.spec.kwargs.items() if _shown(value) != _shown(usual.kwargs.get(key))
        }
        given.pop("render_mode", None)
        limit = next((vars(layer)["_max_episode_steps"] for layer in layers if isinstance(layer, TimeLimit)), None)
        given |= {} if limit == usual.max_episode_steps else {"max_episode_steps": limit}
        name = _with_arguments(core.spec.id, given)
    return "+".join([name, *(type(layer).__name__ for layer in layers[::-1] if not isinstance(layer, _ADDED_BY_MAKE))])


def _with_arguments(name: str, arguments: dict[str, Any]) -> str:
    listed = ", ".join(f"{key}={_shown(value)}" for key, value in sorted(arguments.items()))
    return f"{name}({listed})" if listed else name


def _shown(value: Any) -> str:
    """Without addresses, which differ from run to run."""
    return re.sub(r" at 0x\w+|\n *", "", repr(value))
