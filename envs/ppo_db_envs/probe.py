"""Answers questions about an env by making one and, where needed, playing it at random for a moment."""

import contextlib
import itertools
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from ppo_db_envs.adapter import EnvFactory, describe, open_env
from ppo_db_envs.gymnasium.spaces import is_mission, leaves, value_at
from ppo_db_envs.gymnasium.wrapped import wrappers_of
from ppo_db_envs.survey import random_actions

_MOST_STEPS = 5000
_ENOUGH_EPISODES = 2
_MISSIONS_COMPARED = 12
_STEPS_COMPARED = 300
_MOST_REPEATED_SHARE = 0.1
_STEPS_OF_AN_OPENING = 30


def _random_play(factory: EnvFactory, *, idle: bool = False) -> Iterator[tuple[np.ndarray, bool, dict[str, Any]]]:
    """Yields each step's observation, whether it ended an episode, and its info.

    `idle` play keeps to the lowest action, which is Atari's no-op, and plays only the opening of each episode.
    """
    actions = random_actions(describe(factory).action, np.random.default_rng(0), (_MOST_STEPS,))
    if idle:
        actions[:] = actions.min(axis=0)
    with contextlib.closing(open_env(factory)) as env:
        env.reset(seed=0)
        for step, action in enumerate(actions, start=1):
            observation, _, terminated, truncated, info = env.step(action)
            yield observation, terminated or truncated, info
            if terminated or truncated or (idle and step % _STEPS_OF_AN_OPENING == 0):
                env.reset()


def info_examples(factory: EnvFactory, wanted: Collection[str]) -> dict[str, Any]:
    """Collects one value of each info key. Play stops once all of `wanted` have come up, or after two episodes."""
    examples: dict[str, Any] = {}
    episodes = 0
    for _, ended, info in _random_play(factory):
        examples |= info
        episodes += ended
        if all(key in examples for key in wanted) or episodes == _ENOUGH_EPISODES:
            break
    return examples


def differing_missions(factory: EnvFactory) -> list[str]:
    """Returns the MiniGrid missions of a few episodes, or nothing if they are all the same."""
    with contextlib.closing(factory()) as env:
        paths = [path for path, space in leaves(env.observation_space) if is_mission(space)]
        first_observations = [env.reset(seed=seed)[0] for seed in range(_MISSIONS_COMPARED if paths else 0)]
    missions = sorted({str(value_at(observation, paths[0])) for observation in first_observations})
    return missions if len(missions) > 1 else []


def running_normalisers(factory: EnvFactory) -> list[str]:
    """Names the normalising wrappers around the env. Their statistics carry over from one episode to the next."""
    with contextlib.closing(factory()) as env:
        return [
            type(layer).__name__
            for layer in wrappers_of(env)
            if isinstance(layer, NormalizeObservation | NormalizeReward)
        ]


def _values_in_play(factory: EnvFactory, key: str, *, idle: bool = False) -> list[np.ndarray]:
    steps = itertools.islice(_random_play(factory, idle=idle), _STEPS_COMPARED)
    return [np.array(info.get(key, 0) if key else observation) for observation, _, info in steps]


def _hardly_repeat(values: list[np.ndarray]) -> bool:
    return len({value.tobytes() for value in values}) > (1 - _MOST_REPEATED_SHARE) * _STEPS_COMPARED


def is_noisy(factory: EnvFactory, key: str = "") -> bool:
    """Whether the info value `key`, or without a key the observation, hardly ever repeats, even in idle play.

    Random play alone would not tell noise from a game with many states. Such a game does repeat its idle openings.
    """
    return all(_hardly_repeat(_values_in_play(factory, key, idle=idle)) for idle in (False, True))


def is_continuous(factory: EnvFactory, key: str = "") -> bool:
    """Whether the info value `key`, or without a key the observation, has fractions and hardly ever repeats."""
    values = _values_in_play(factory, key)
    return _hardly_repeat([value for value in values if value.dtype.kind == "f" and (value % 1).any()])
