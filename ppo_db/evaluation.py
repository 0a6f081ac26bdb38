"""Evaluation: an agent plays whole episodes, in seeded envs that training does not use."""

from collections.abc import Callable

import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.seeds import env_seeds
from ppo_db.config.environment import env_factory, with_step_limit
from ppo_db.config.sizes import ENDLESS_AFTER, MOST_EVALUATION_EPISODES
from ppo_db.errors import UsageError
from ppo_db.vector_envs import open_side_envs
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.vector.buffers import Episode, Step
from ppo_db_rollouts.acting import ActingLoop

MOST_ENVS = 16


def evaluate(
    agent: Agent,
    episodes: int = 10,
    *,
    seed: int = 0,
    greedy: bool = False,
    env: EnvFactory | None = None,
    max_steps: int | None = None,
    on_step: Callable[[int], None] = lambda step: None,
) -> list[Episode]:
    """Plays `episodes` episodes in the agent's training env, or in `env`. The agent is not changed.

    Each env plays a fixed number of episodes, so that short ones are not favoured. `max_steps` replaces the
    run's own step limit. An episode that reaches any limit keeps its score so far, and its `cut` is true.
    """
    if not 1 <= episodes <= MOST_EVALUATION_EPISODES:
        raise UsageError(f"episodes cannot be {episodes:,}. Give 1 to {MOST_EVALUATION_EPISODES:,}.")
    count = min(episodes, MOST_ENVS)
    quotas = episodes // count + (np.arange(count) < episodes % count)
    rng = agent.action_generator(seed, "evaluation actions", greedy)
    noise = agent.draw_noise(rng, (1, count))  # An agent that cannot act says so here, before any env is opened.
    played: list[Episode] = []

    def record_episodes(time: int, rows: slice, step: Step) -> None:
        for episode in step.episodes:
            if quotas[episode.env]:
                quotas[episode.env] -= 1
                played.append(episode)

    factory = env_factory(with_step_limit(agent.config, max_steps), given=env)
    with open_side_envs(agent.config, factory, agent.spec, count) as envs:
        if (shape := envs.spec.observation.shape) != agent.spec.observation.shape:
            raise UsageError(
                f"the env's observations have shape {shape}, but the agent's have {agent.spec.observation.shape}. "
                "Give an env like that of training, without the run's own wrappers, which are added to it."
            )
        if max_steps or not agent.config.max_episode_steps:
            envs.limit_episodes(max_steps or ENDLESS_AFTER)
        envs.reset(env_seeds(seed, "evaluation envs", count))
        loop, steps = ActingLoop(envs, agent.actor), 0
        while quotas.any():
            steps += 1
            on_step(steps)
            loop.play(noise, after_step=record_episodes)
            noise = agent.draw_noise(rng, (1, count))
    return played
