"""Opens any factory's env in the form that a vector env steps, and works out its spec."""

import contextlib
import dataclasses
from collections.abc import Callable

import gymnasium
import numpy as np

from ppo_db_envs.atari.env import FRAME_SKIP, FRAME_STACK, AtariEnv
from ppo_db_envs.errors import UnusableEnv
from ppo_db_envs.gymnasium.global_random import OwnGenerators
from ppo_db_envs.gymnasium.replaying import GymnasiumAdapter, wrappers_of
from ppo_db_envs.gymnasium.spaces import action_spec, observation_spec
from ppo_db_envs.gymnasium.wrapped import Wrapped, WrappedGame
from ppo_db_envs.spec import EnvSpec
from ppo_db_envs.teams.joint import members_of

EnvFactory = Callable[[], gymnasium.Env]
ArrayEnv = AtariEnv | GymnasiumAdapter

_STEPS_TO_TEST_WRAPPERS = 50


def open_env(factory: EnvFactory, index: int = 0) -> ArrayEnv:
    """Makes one env. `index`, its place in the vector env, seeds the global generators while it is being made."""
    generators = OwnGenerators(index)
    env = generators.run(lambda _: factory(), None)
    if not isinstance(env, gymnasium.Env):
        raise UnusableEnv(
            f"the env factory returned {env!r}. It must return a gymnasium.Env. Wrap a team in ppo_db_envs.JointEnv."
        )
    generators.adopt(env)
    mask_source = factory.mask_source if isinstance(factory, Wrapped) else "none"
    if isinstance(factory, Wrapped) and env is not env.unwrapped and isinstance(env.unwrapped, AtariEnv):
        return WrappedGame(env, generators, mask_source)
    return env if isinstance(env, AtariEnv) else GymnasiumAdapter(env, generators, mask_source)


def describe(factory: EnvFactory) -> EnvSpec:
    """Makes one env to learn its spaces."""
    with contextlib.closing(open_env(factory)) as env:
        if isinstance(env, WrappedGame):
            return _describe_wrapped(env)
        if isinstance(env, AtariEnv):
            return _describe_game(env)
        return EnvSpec(env.observation_spec, env.action_spec, members=members_of(env.env))


def _describe_game(game: AtariEnv) -> EnvSpec:
    observation = dataclasses.replace(
        observation_spec(game.observation_space), frame_stack=FRAME_STACK, stack_padding=game.options.stack_padding
    )
    return EnvSpec(observation, action_spec(game.action_space), FRAME_SKIP)


def _describe_wrapped(env: WrappedGame) -> EnvSpec:
    """Plays a few steps to see whether the wrappers change frames. If not, each frame need only be stored once."""
    action = env.action_spec
    try:
        env.reset(seed=0)
        for _ in range(_STEPS_TO_TEST_WRAPPERS):
            _, _, terminated, truncated, _ = env.step(np.zeros(action.shape, action.dtype))
            if terminated or truncated:
                env.reset()
    except Exception as error:
        raise UnusableEnv(
            f"the wrapped game {env.env} failed: {type(error).__name__}: {error}. Check --wrapper."
        ) from error
    edits_frames = not env.shows_own_frames or any(
        isinstance(layer, gymnasium.ObservationWrapper) for layer in wrappers_of(env.env)
    )
    observation = env.observation_spec if edits_frames else _describe_game(env.game).observation
    return EnvSpec(observation, action, FRAME_SKIP)
