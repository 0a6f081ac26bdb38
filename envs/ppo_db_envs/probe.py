"""Answers questions about an env by making one and, where needed, playing it at random for a moment."""

import contextlib
import itertools
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from ppo_db_envs.adapter import EnvFactory, open_env
from ppo_db_envs.atari.env import AtariEnv
from ppo_db_envs.gymnasium.global_random import OwnGenerators
from ppo_db_envs.gymnasium.masks import MASK, MaskSource, mask_in
from ppo_db_envs.gymnasium.replaying import wrappers_of
from ppo_db_envs.gymnasium.spaces import ActionCodec, action_spec, is_mission, leaves, value_at
from ppo_db_envs.survey import random_choice, random_noise
from ppo_db_envs.teams.joint import JointEnv
from ppo_db_envs.teams.layout import has_masks

_MOST_STEPS = 5000
_ENOUGH_EPISODES = 2
_MISSIONS_COMPARED = 12
_STEPS_COMPARED = 300
_MOST_REPEATED_SHARE = 0.1
_STEPS_OF_AN_OPENING = 30


class _Outcome(NamedTuple):
    observation: np.ndarray
    reward: float
    ended: bool
    info: dict[str, Any]


def _random_play(factory: EnvFactory, *, idle: bool = False) -> Iterator[_Outcome]:
    """Yields the outcome of each step.

    `idle` play keeps to the lowest action, which is Atari's no-op, and plays only the opening of each episode.
    """
    with contextlib.closing(open_env(factory)) as env:
        spec = action_spec(env.action_space) if isinstance(env, AtariEnv) else env.action_spec
        draws = random_noise(spec, np.random.default_rng(0), (_MOST_STEPS,))
        if idle:
            draws[:] = draws.min(axis=0)
        observation, _ = env.reset(seed=0)
        for step, noise in enumerate(draws, start=1):
            action: Any = random_choice(spec, observation, noise)
            observation, reward, terminated, truncated, info = env.step(action)
            yield _Outcome(observation, reward, terminated or truncated, info)
            if terminated or truncated or (idle and step % _STEPS_OF_AN_OPENING == 0):
                observation, _ = env.reset()


def is_repeatable(factory: EnvFactory, steps: int) -> bool:
    """Whether two new envs with the same seed answer the same actions alike."""

    def play() -> list[tuple[bytes, float, bool]]:
        outcomes = itertools.islice(_random_play(factory), steps)
        return [(observation.tobytes(), reward, ended) for observation, reward, ended, _ in outcomes]

    return play() == play()


def find_mask(factory: EnvFactory) -> MaskSource:
    """Finds where an env gives an action mask. One that a wrapper drops is found too, so that the run is refused."""
    generators = OwnGenerators(0)
    with contextlib.closing(generators.run(lambda _: factory(), None)) as env:
        layers = [*wrappers_of(env), env.unwrapped]
        if not _observes_mask(env) and generators.run(_has_mask_in_info, env):
            return "info"
        if any(map(_observes_mask, layers)):
            return "observation"
        return "info" if len(layers) > 1 and generators.run(_has_mask_in_info, env.unwrapped) else "none"


def _observes_mask(env: gymnasium.Env) -> bool:
    if isinstance(team := env.unwrapped, JointEnv):
        return any(MASK in part.path for member in team.team_members for part in member.observation.parts)
    return any(MASK in path for path, _ in leaves(env.observation_space))


def _has_mask_in_info(env: gymnasium.Env) -> bool:
    def has_mask(info: Any) -> bool:
        return has_masks(team.agent_infos) if isinstance(team := env.unwrapped, JointEnv) else mask_in(info) is not None

    with contextlib.suppress(Exception):  # An env that cannot play is reported later, with a better message.
        codec = ActionCodec(env.action_space)
        first_action = codec.decode(np.zeros(codec.spec.shape, np.int32))
        return codec.spec.is_discrete and (has_mask(env.reset(seed=0)[1]) or has_mask(env.step(first_action)[4]))
    return False


def info_examples(factory: EnvFactory, wanted: Collection[str]) -> dict[str, Any]:
    """Collects one value of each info key. Play stops once all of `wanted` have come up, or after two episodes."""
    examples: dict[str, Any] = {}
    episodes = 0
    for _, _, ended, info in _random_play(factory):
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
            if isinstance(layer, NormalizeObservation | NormalizeReward) and layer.update_running_mean
        ]


def _values_in_play(factory: EnvFactory, key: str, *, idle: bool = False) -> list[np.ndarray]:
    steps = itertools.islice(_random_play(factory, idle=idle), _STEPS_COMPARED)
    return [np.array(info.get(key, 0) if key else observation) for observation, _, _, info in steps]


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
