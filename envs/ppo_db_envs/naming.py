"""Names an env that a Python function makes, so that runs on different envs are never grouped together."""

import contextlib
import functools
import inspect
import re
import sys
import zlib
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from ppo_db_envs.adapter import EnvFactory, open_env
from ppo_db_envs.atari.env import AtariEnv
from ppo_db_envs.atari.games import Game
from ppo_db_envs.atari.options import AtariOptions
from ppo_db_envs.closures import held_by
from ppo_db_envs.constructor_calls import ConstructorCalls, recording_constructors
from ppo_db_envs.gymnasium.replaying import wrappers_of
from ppo_db_envs.teams.joint import JointEnv

_ADDED_BY_MAKE = (OrderEnforcing, PassiveEnvChecker, TimeLimit)
_NOT_IN_NAMES = ("render_mode", "seed")
_LONGEST_VALUE = 60

_Layer = tuple[str, dict[str, str]]
"""The name of an env or a wrapper, and the text of each of its arguments."""


def name_of(factory: EnvFactory) -> str:
    """Names an env by its id or class and its wrappers, each with the arguments that differ from their defaults."""
    layers = _layers_of(factory)
    # An argument that changes from one call to the next, such as a port's number, is no part of the name.
    again = _layers_of(factory) if any(arguments for _, arguments in layers) else layers
    return "+".join(
        _with_arguments(name, dict(arguments.items() & later.items()))
        for (name, arguments), (_, later) in zip(layers, again, strict=False)
    )


def _layers_of(factory: EnvFactory) -> list[_Layer]:
    with recording_constructors() as calls:
        made = open_env(factory)
    with contextlib.closing(made):
        return list(_describe(made if isinstance(made, AtariEnv) else made.env, calls))


def _describe(env: gymnasium.Env, calls: ConstructorCalls) -> Iterator[_Layer]:
    core, wrappers, usual_limit = env.unwrapped, wrappers_of(env), None
    if isinstance(core, AtariEnv):
        usual_options = vars(AtariOptions(sticky=core.options.sticky).in_force(Game(core.game.rom))) | {"sticky": False}
        name, arguments = core.game.env_id, _differing(vars(core.options), usual_options)
    elif core.spec is not None:
        usual = gymnasium.registry.get(core.spec.id, core.spec)
        name, arguments, usual_limit = core.spec.id, _differing(core.spec.kwargs, usual.kwargs), usual.max_episode_steps
    elif isinstance(core, JointEnv):
        team = core.env.unwrapped
        name = type(core).__name__
        arguments = {"env": str(core.metadata.get("name", type(team).__name__))} | _constructed_with(team, calls)
    else:
        name, arguments = type(core).__name__, _constructed_with(core, calls)
    limit = min((_saved(one)["max_episode_steps"] for one in wrappers if type(one) is TimeLimit), default=None)
    yield name, arguments | ({"max_episode_steps": str(limit)} if limit != usual_limit else {})
    for wrapper in wrappers:
        if type(wrapper) not in _ADDED_BY_MAKE:
            saved = _differing(_saved(wrapper), _defaults_of(wrapper))
            yield type(wrapper).__name__, saved or _constructed_with(wrapper, calls)


def _saved(wrapper: gymnasium.Wrapper) -> dict[str, Any]:
    """Gymnasium's own wrappers keep their arguments."""
    return vars(wrapper).get("_saved_kwargs", {})


def _defaults_of(made: Any) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in inspect.signature(type(made).__init__).parameters.items()}


def _constructed_with(made: Any, calls: ConstructorCalls) -> dict[str, str]:
    _, given = calls.get(id(made), (made, {}))
    others = {key: call for key, call in calls.items() if key != id(made)}  # Objects may refer to each other.
    return {
        key: _in_brief(given[key], others)
        for key in _differing(given, _defaults_of(made))
        if key not in _NOT_IN_NAMES and not isinstance(given[key], gymnasium.Env)
    }


def _in_brief(value: Any, calls: ConstructorCalls) -> str:
    """A long value, such as a level's map, is shown as its checksum."""
    if id(value) in calls and type(value).__repr__ is object.__repr__:
        text = _with_arguments(type(value).__name__, _constructed_with(value, calls))
    else:
        with np.printoptions(threshold=sys.maxsize):
            text = _shown(sorted(value, key=repr) if isinstance(value, set | frozenset) else value)
    return text if len(text) <= _LONGEST_VALUE else _checksum(text)


def _checksum(text: str) -> str:
    return f"~{zlib.crc32(text.encode(errors='replace')):08x}"


def _differing(given: dict[str, Any], usual: dict[str, Any]) -> dict[str, str]:
    shown = {key: _shown(value) for key, value in given.items() if key != "render_mode"}
    return {key: text for key, text in shown.items() if text != _shown(usual.get(key))}


def _with_arguments(name: str, arguments: dict[str, str]) -> str:
    listed = ", ".join(f"{key}={text}" for key, text in sorted(arguments.items()))
    return f"{name}({listed})" if listed else name


def _shown(value: Any) -> str:
    """A function is followed by a checksum of the values that it holds."""
    text, held = _one_line(value), held_by(value)
    if isinstance(value, functools.partial):
        text = re.sub(r", seed=[^,)]*", "", text)
    return text + _checksum(_one_line(held)) if held else text


def _one_line(value: Any) -> str:
    """Returns the value's repr on one line, without memory addresses, which differ from run to run."""
    return re.sub(r" at 0x\w+|\n *", "", repr(value))
