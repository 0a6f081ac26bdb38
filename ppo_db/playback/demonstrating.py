"""Plays an episode for a dataset, which stores observations and actions in the env's own format."""

import contextlib
import copy
import math
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from ppo_db.agent import Agent
from ppo_db.datasets.writing import RawEpisode
from ppo_db.errors import described
from ppo_db.evaluation import ENDLESS_AFTER
from ppo_db_envs.errors import EnvFailure
from ppo_db_envs.gymnasium.global_random import OwnGenerators
from ppo_db_envs.gymnasium.spaces import ActionCodec, ObservationCodec, action_spec


def demonstrate(agent: Agent, env: gymnasium.Env, seed: int, greedy: bool, max_steps: int | None) -> RawEpisode:
    observation_codec = ObservationCodec(env.observation_space)
    action_codec = ActionCodec(action_spec(env.action_space))
    rng = agent.action_generator(seed, "recorded actions", greedy)
    generators = OwnGenerators(seed % 2**32)  # Seeds an env that draws from NumPy's or Python's global generator.
    episode, memory = RawEpisode(seed, [], [], [], False), None

    def note(observation: Any) -> np.ndarray:
        episode.observations.append(copy.deepcopy(observation))  # An env may reuse its arrays.
        return observation_codec.encode(observation)[None]

    with _blaming_the_env():
        encoded = note(generators.run(lambda env_seed: env.reset(seed=env_seed), seed)[0])
    for _ in range(max_steps or ENDLESS_AFTER):
        decision = agent.act(encoded, rng, memory)
        action, memory = action_codec.decode(decision.actions[0]), decision.memory
        episode.actions.append(np.copy(action))
        with _blaming_the_env():
            observation, reward, terminated, truncated, _ = generators.run(env.step, action)
            encoded = note(observation)
            episode.rewards.append(np.asarray(reward, float).item())
            if not math.isfinite(episode.rewards[-1]):
                raise ValueError(f"its reward is {reward}")
        if terminated or truncated:
            break
    return episode._replace(terminated=bool(terminated))


@contextlib.contextmanager
def _blaming_the_env() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise EnvFailure(f"the env failed: {described(error)}. Nothing was recorded.") from error
