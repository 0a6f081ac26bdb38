"""Plays an episode for a dataset, which stores observations and actions in the env's own format."""

import contextlib
import copy
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from ppo_db.config.sizes import ENDLESS_AFTER
from ppo_db.datasets.writing import RawEpisode
from ppo_db.errors import described
from ppo_db.playback.scripts import Script
from ppo_db_envs import AtariEnv
from ppo_db_envs.errors import EnvFailure
from ppo_db_envs.gymnasium.global_random import OwnGenerators
from ppo_db_envs.gymnasium.masks import MASK, masked_specs, with_mask
from ppo_db_envs.gymnasium.spaces import ActionCodec, ObservationCodec

if TYPE_CHECKING:
    from ppo_db.agent import Agent


def demonstrate(agent: "Agent", env: gymnasium.Env, seed: int, greedy: bool, max_steps: int | None) -> RawEpisode:
    rng, memory = agent.action_generator(seed, "recorded actions", greedy), None

    def choose(observations: np.ndarray) -> np.ndarray:
        nonlocal memory
        decision = agent.act(observations, rng, memory)
        memory = decision.memory
        return decision.actions[0]

    return _play(env, seed, choose, max_steps or ENDLESS_AFTER, agent.spec.observation.has_mask_of_info)


def demonstrate_script(script: Script) -> RawEpisode:
    actions = iter(script.actions)
    with contextlib.closing(script.factory(None)()) as env:
        episode = _play(env, 0, lambda _: next(actions), len(script.actions))
    return episode._replace(seed=None)  # No single seed makes the usual env play it again.


def _play(
    env: gymnasium.Env, seed: int, choose: Callable[[np.ndarray], Any], most_steps: int, has_mask_of_info: bool = False
) -> RawEpisode:
    seen, acted = masked_specs(env.observation_space, env.action_space, "info" if has_mask_of_info else "none")
    observation_codec, action_codec = ObservationCodec(seen), ActionCodec(acted)
    generators = OwnGenerators(seed % 2**32)  # Seeds an env that draws from NumPy's or Python's global generator.
    generators.adopt(env)
    episode, masks = RawEpisode(seed, [], [], [], False), []

    def note(observation: Any, info: Any, is_final: bool = False) -> np.ndarray:
        episode.observations.append(copy.deepcopy(observation))  # An env may reuse its arrays.
        whole = with_mask(seen, observation, info, may_lack=is_final)
        if has_mask_of_info:
            masks.append(np.array(whole[MASK], np.int8))
        return observation_codec.encode(whole)[None]

    with _blaming_the_env():
        encoded = note(*generators.run(lambda env_seed: env.reset(seed=env_seed), seed))
    for _ in range(most_steps):
        action = action_codec.decode(choose(encoded))
        episode.actions.append(np.copy(action))
        with _blaming_the_env():
            observation, reward, terminated, truncated, info = generators.run(env.step, action)
            if isinstance(env, AtariEnv) and env.game_continues:  # A kept game is stored whole, with all its lives.
                observation, terminated = env.reset()[0], False
            encoded = note(observation, info, terminated or truncated)
            episode.rewards.append(np.asarray(reward, float).item())
            if not math.isfinite(episode.rewards[-1]):
                raise ValueError(f"its reward is {reward}")
        if terminated or truncated:
            break
    return episode._replace(terminated=bool(terminated), masks=masks)


@contextlib.contextmanager
def _blaming_the_env() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise EnvFailure(f"the env failed: {described(error)}. Nothing was recorded.") from error
