"""Turns a run's settings into its env's factory and spec."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import gymnasium

from ppo_db.config.plug_ins import search_current_folder_for
from ppo_db.config.redaction import refuse_withheld
from ppo_db.config.run_config import Config
from ppo_db.config.wrappers import load_wrapper
from ppo_db.errors import UsageError
from ppo_db_envs.adapter import EnvFactory, describe
from ppo_db_envs.atari.env import FRAME_SKIP, AtariEnv
from ppo_db_envs.atari.games import find_game, promises_random_skip
from ppo_db_envs.atari.options import LONG_LIMIT, AtariOptions
from ppo_db_envs.atari.tapes import Snapshot
from ppo_db_envs.errors import UnusableEnv
from ppo_db_envs.gymnasium.wrapped import Wrapped
from ppo_db_envs.naming import name_of
from ppo_db_envs.probe import find_mask
from ppo_db_envs.registry import FAMILIES, is_registered_by_others, make_gymnasium_env
from ppo_db_envs.spec import ActionSpec, EnvSpec, ObservationSpec

_ATARI_SPEC = EnvSpec(ObservationSpec((84, 84, 4)), ActionSpec(18), FRAME_SKIP)


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except UnusableEnv as error:
        raise UsageError(str(error)) from error


@_as_usage_error()
def identify(env: Any) -> dict[str, Any]:
    """Returns the settings that an env's name or factory implies. Every spelling of a game gives the same id."""
    if callable(env):
        return {"env": name_of(env), "env_kind": "factory"}
    if not isinstance(env, str):
        raise UsageError(f"env cannot be {env!r}: it should be a name, or a function that makes the env.")
    game = None if is_registered_by_others(env) else find_game(env)
    if game is None:
        return {"env": env, "env_kind": "gymnasium"}
    if promises_random_skip(env):
        usual = f"ALE/{game.name}-v5" if game.promises_sticky else game.name
        raise UsageError(
            f"{env} repeats each action for 2 to 4 frames at random, but ppo-db's games always take 4. "
            f"For those, give {usual}. For ale-py's own env, give ale_py:{env}."
        )
    implied = {"sticky": True} if game.promises_sticky else {}
    return {"env": game.env_id, "env_kind": "atari", **implied}


def promised_limit(env: Any) -> dict[str, int]:
    """An id such as ALE/Pong-v5 promises games of up to 108,000 frames, beside its sticky actions."""
    return {"max_episode_steps": LONG_LIMIT} if isinstance(env, str) and "sticky" in identify(env) else {}


def with_step_limit(config: Config, steps: int | None) -> Config:
    """Replaces the step limit that the run has set. Without one, the env's own is part of the task, and stays."""
    if steps and (config.max_episode_steps or "max_episode_steps" in config.env_kwargs):
        return config.model_copy(update={"max_episode_steps": steps})
    return config


def plays_bare_games(config: Config) -> bool:
    """Whether the env is an Atari game without wrappers."""
    return config.env_kind == "atari" and not config.wrapper


def steps_slowly(config: Config) -> bool:
    """Whether the env belongs to a family whose steps take longer than the policy's decisions, even without images."""
    return config.env_kind == "gymnasium" and any(kind.steps_slowly and kind.includes(config.env) for kind in FAMILIES)


def as_seen(config: Config, spec: EnvSpec) -> EnvSpec:
    """Applies to a spec the settings that change how networks read arrays. They do not change the arrays."""
    observation = spec.observation if config.find_images else dataclasses.replace(spec.observation, pictures=())
    observation = dataclasses.replace(observation, padded=config.pad_images and observation.needs_padding)
    action = dataclasses.replace(spec.action, scaled=config.scale_actions and not spec.action.has_unit_bounds)
    return dataclasses.replace(spec, observation=observation, action=action)


@_as_usage_error()
def env_spec(config: Config, env: Any = None) -> EnvSpec:
    """Returns the spec of the run's env as its networks see it. `env` is the run's factory, if it has one."""
    return as_seen(config, describe(env_factory(config, given=env)))


def spec_for_defaults(config: Config, env: Any = None) -> EnvSpec:
    """Like `env_spec`, but one spec stands for every game's, which saves loading a ROM."""
    return _ATARI_SPEC if plays_bare_games(config) else env_spec(config, env)


@_as_usage_error()
def with_mask_of_env(config: Config, env: Any) -> Config:
    """Sets `action_mask` to where the env gives one."""
    found = "none" if plays_bare_games(config) else find_mask(env_factory(config, given=env))
    return config.model_copy(update={"action_mask": found})


def atari_options(config: Config) -> AtariOptions:
    return AtariOptions(**{field.name: getattr(config, field.name) for field in dataclasses.fields(AtariOptions)})


def env_factory(
    config: Config, render_mode: str | None = None, given: Any = None, start: Snapshot | None = None
) -> EnvFactory:
    """Returns the function that makes the run's env, with its wrappers. A `given` factory replaces the named env.

    Games begin at their true start, unless a `start` is passed.
    """
    factory = given if callable(given) else _named_env(config, render_mode, start)
    if isinstance(factory, Wrapped) or (not config.wrapper and config.action_mask == "none"):
        return factory
    refuse_withheld({"wrapper": config.wrapper})
    return Wrapped(factory, tuple(map(load_wrapper, config.wrapper)), config.action_mask)


def _named_env(config: Config, render_mode: str | None, start: Snapshot | None) -> EnvFactory:
    if config.env_kind == "factory":
        raise UsageError(f"this run's env, {config.env}, came from a Python function. Pass it again as env=.")
    if config.env_kind == "atari":
        return functools.partial(AtariEnv, config.env, atari_options(config), render_mode, start)
    refuse_withheld({"env_kwargs": config.env_kwargs})
    search_current_folder_for(config.env, config.env_kwargs)
    keywords = dict(config.env_kwargs)
    if config.max_episode_steps:
        keywords["max_episode_steps"] = config.max_episode_steps
    if render_mode:
        keywords["render_mode"] = render_mode
    return functools.partial(make_gymnasium_env, config.env, gymnasium.registry.get(config.env), **keywords)
