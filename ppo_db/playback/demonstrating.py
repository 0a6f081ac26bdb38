"""Plays an episode for a dataset, which stores observations and actions in the env's own format."""

import copy

import gymnasium
import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.seeds import generator
from ppo_db.datasets.writing import RawEpisode
from ppo_db.evaluation import ENDLESS_AFTER
from ppo_db_envs.gymnasium.global_random import OwnGenerators
from ppo_db_envs.gymnasium.spaces import ActionCodec, ObservationCodec, action_spec


def demonstrate(agent: Agent, env: gymnasium.Env, seed: int, greedy: bool, max_steps: int | None) -> RawEpisode:
    observation_codec = ObservationCodec(env.observation_space)
    action_codec = ActionCodec(action_spec(env.action_space))
    rng = None if greedy else generator(seed, "recorded actions")
    generators = OwnGenerators(seed % 2**32)  # Seeds an env that draws from NumPy's or Python's global generator.
    observation, _ = generators.run(lambda env_seed: env.reset(seed=env_seed), seed)
    episode, memory = RawEpisode(seed, [copy.deepcopy(observation)], [], [], False), None
    for _ in range(max_steps or ENDLESS_AFTER):
        decision = agent.act(observation_codec.encode(observation)[None], rng, memory)
        action, memory = action_codec.decode(decision.actions[0]), decision.memory
        episode.actions.append(np.copy(action))
        observation, reward, terminated, truncated, _ = generators.run(env.step, action)
        episode.observations.append(copy.deepcopy(observation))  # An env may reuse its arrays.
        episode.rewards.append(np.asarray(reward, float).item())
        if terminated or truncated:
            break
    return episode._replace(terminated=bool(terminated))
