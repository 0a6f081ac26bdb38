"""Whole-game scores of an agent, on seeded envs of their own."""

from collections.abc import Callable

import numpy as np

from ppo_db.agent import Agent
from ppo_db.config.environment import env_factory
from ppo_db.runtime.seeds import env_seeds, generator
from ppo_db_envs import InProcessVecEnv
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.buffers import Episode

MOST_ENVS = 16
ENDLESS_AFTER = 100_000
"""Steps after which an episode of an env with no time limit is scored as it stands."""


def evaluate(
    agent: Agent,
    episodes: int = 10,
    *,
    seed: int = 0,
    greedy: bool = False,
    env: EnvFactory | None = None,
    on_step: Callable[[int], None] = lambda step: None,
) -> list[Episode]:
    """Plays on the agent's training env, or on `env`. The agent is not changed.

    Each env has a fixed quota of episodes, so short ones are not favoured.
    """
    count = min(episodes, MOST_ENVS)
    quotas = np.bincount(np.arange(episodes) % count)
    rng = None if greedy else generator(seed, "evaluation actions")
    memory = np.zeros((count, agent.actor.memory_width), np.float32)
    scores, lengths = np.zeros(count), np.zeros(count, int)
    played: list[Episode] = []
    with InProcessVecEnv(env or env_factory(agent.config), count) as envs:
        envs.reset(env_seeds(seed, "evaluation envs", count))
        steps = 0
        while quotas.any():
            on_step(steps := steps + 1)
            decision = agent.act(envs.observations, rng, memory)
            step = envs.step(decision.actions)
            memory = np.where((step.terminated | step.truncated)[:, None], np.float32(0), decision.memory)
            scores, lengths = scores + step.rewards, lengths + 1
            endless = np.flatnonzero(lengths >= ENDLESS_AFTER) if not agent.config.max_episode_steps else ()
            for episode in step.episodes + [Episode(int(i), float(scores[i]), ENDLESS_AFTER) for i in endless]:
                scores[episode.env] = lengths[episode.env] = 0
                if quotas[episode.env]:
                    quotas[episode.env] -= 1
                    played.append(episode)
    return played
