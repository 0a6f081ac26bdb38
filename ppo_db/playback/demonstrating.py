"""Plays whole episodes for a dataset, keeping what the env itself gave and took."""

import copy
from collections.abc import Iterator

import gymnasium
import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.seeds import generator
from ppo_db.datasets.writing import RawEpisode
from ppo_db_envs.gymnasium.global_random import OwnGenerators
from ppo_db_envs.gymnasium.spaces import ActionCodec, ObservationCodec, action_spec


def demonstrate(
    agent: Agent, env: gymnasium.Env, seeds: list[int], *, greedy: bool, max_steps: int
) -> Iterator[RawEpisode]:
    """An episode for each seed. One that reaches `max_steps` is cut there."""
    observations, actions = ObservationCodec(env.observation_space), ActionCodec(action_spec(env.action_space))
    for seed in seeds:
        rng, memory, generators = (
            None if greedy else generator(seed, "recorded actions"),
            None,
            OwnGenerators(seed % 2**32),
        )
        observation, _ = generators.run(lambda first: env.reset(seed=first), seed)
        episode, terminated, truncated = RawEpisode(seed, [copy.deepcopy(observation)], [], [], False), False, False
        while not (terminated or truncated or len(episode.actions) == max_steps):
            decision = agent.act(observations.encode(observation)[None], rng, memory)
            action, memory = actions.decode(decision.actions[0]), decision.memory
            episode.actions.append(np.copy(action))
            observation, reward, terminated, truncated, _ = generators.run(env.step, action)
            episode.observations.append(copy.deepcopy(observation))  # An env may reuse its arrays.
            episode.rewards.append(np.asarray(reward, float).item())
        yield episode._replace(terminated=bool(terminated))
