"""Names an env that a Python function made, so that runs on different envs are never grouped together."""

import inspect
import re
from typing import Any

import gymnasium
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from ppo_db_envs.atari.env import AtariEnv, AtariOptions
from ppo_db_envs.gymnasium.wrapped import wrappers_of

_ADDED_BY_MAKE = (OrderEnforcing, PassiveEnvChecker, TimeLimit)


def name_of(env: gymnasium.Env) -> str:
    """Names an env by its id or class and its wrappers, each with the arguments that differ from their defaults."""
    core, layers = env.unwrapped, wrappers_of(env)
    name, arguments, usual_limit = type(core).__name__, {}, None
    if isinstance(core, AtariEnv):
        name, arguments = core.game.env_id, _differing(vars(core.options), vars(AtariOptions()))
    elif core.spec is not None:
        usual = gymnasium.registry.get(core.spec.id, core.spec)
        name, arguments, usual_limit = core.spec.id, _differing(core.spec.kwargs, usual.kwargs), usual.max_episode_steps
    limit = min((_recorded(layer)["max_episode_steps"] for layer in layers if type(layer) is TimeLimit), default=None)
    if limit != usual_limit:
        arguments["max_episode_steps"] = limit
    others = [layer for layer in layers if type(layer) not in _ADDED_BY_MAKE]
    return "+".join([_with_arguments(name, arguments), *map(_wrapper_name, others)])


def _wrapper_name(wrapper: gymnasium.Wrapper) -> str:
    defaults = {name: parameter.default for name, parameter in inspect.signature(type(wrapper)).parameters.items()}
    return _with_arguments(type(wrapper).__name__, _differing(_recorded(wrapper), defaults))


def _recorded(wrapper: gymnasium.Wrapper) -> dict[str, Any]:
    return vars(wrapper).get("_saved_kwargs", {})


def _differing(given: dict[str, Any], usual: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value for key, value in given.items() if _shown(value) != _shown(usual.get(key)) and key != "render_mode"
    }


def _with_arguments(name: str, arguments: dict[str, Any]) -> str:
    listed = ", ".join(f"{key}={_shown(value)}" for key, value in sorted(arguments.items()))
    return f"{name}({listed})" if listed else name


def _shown(value: Any) -> str:
    """Returns the value's repr on one line, without memory addresses, which differ from run to run."""
    return re.sub(r" at 0x\w+|\n *", "", repr(value))
