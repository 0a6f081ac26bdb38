"""Whole-game scores of an agent, on seeded envs of their own."""

from collections.abc import Callable

import numpy as np

from ppo_db.agent import Agent
from ppo_db.config.environment import env_factory
from ppo_db.runtime.seeds import env_seeds, generator
from ppo_db_envs import InProcessVecEnv
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.buffers import Episode, Step
from ppo_db_rollouts.acting import ActingLoop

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
    quotas = episodes // count + (np.arange(count) < episodes % count)
    rng = None if greedy else generator(seed, "evaluation actions")
    scores, lengths = np.zeros(count), np.zeros(count, int)
    played: list[Episode] = []

    def note_episodes(time: int, rows: slice, step: Step) -> None:
        scores[:] += step.rewards
        lengths[:] += 1
        finished = list(step.episodes)
        if not agent.config.max_episode_steps:
            finished += [
                Episode(int(i), float(scores[i]), ENDLESS_AFTER) for i in np.flatnonzero(lengths >= ENDLESS_AFTER)
            ]
        for episode in finished:
            scores[episode.env] = lengths[episode.env] = 0
            if quotas[episode.env]:
                quotas[episode.env] -= 1
                played.append(episode)

    with InProcessVecEnv(env or env_factory(agent.config), count) as envs:
        envs.reset(env_seeds(seed, "evaluation envs", count))
        loop, steps = ActingLoop(envs, agent.actor), 0
        while quotas.any():
            steps += 1
            on_step(steps)
            loop.play(agent.draw_noise(rng, (1, count)), after_step=note_episodes)
    return played
