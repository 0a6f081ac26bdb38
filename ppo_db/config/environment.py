"""From settings to the env that they describe."""

import dataclasses
import functools
from typing import Any

import gymnasium

from ppo_db.config.schema import Config
from ppo_db.errors import UsageError
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.atari import AtariEnv, AtariOptions
from ppo_db_envs.games import find_game
from ppo_db_envs.registry import make_gymnasium_env


def identify(env: Any) -> dict[str, Any]:
    """The settings that a name or a factory implies. Every spelling of a game gives the same id."""
    if callable(env):
        return {"env": getattr(env, "__name__", type(env).__name__), "env_kind": "factory"}
    if not isinstance(env, str):
        raise UsageError(f"env cannot be {env!r}: it should be a name, or a function that makes the env.")
    game = find_game(env)
    if game is None:
        return {"env": env, "env_kind": "gymnasium"}
    return {"env": game.env_id, "env_kind": "atari"} | ({"sticky": True} if game.promises_sticky else {})


def atari_options(config: Config) -> AtariOptions:
    return AtariOptions(**{field.name: getattr(config, field.name) for field in dataclasses.fields(AtariOptions)})


def env_factory(config: Config, render_mode: str | None = None) -> EnvFactory:
    if config.env_kind == "factory":
        raise UsageError(f"this run's env came from the Python function {config.env}. Pass it again as env=.")
    if config.env_kind == "atari":
        return functools.partial(AtariEnv, config.env, atari_options(config), render_mode)
    keywords = dict(config.env_kwargs)
    if config.max_episode_steps:
        keywords["max_episode_steps"] = config.max_episode_steps
    if render_mode:
        keywords["render_mode"] = render_mode
    return functools.partial(make_gymnasium_env, config.env, gymnasium.registry.get(config.env), **keywords)
