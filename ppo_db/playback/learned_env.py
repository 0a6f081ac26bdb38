"""Offers the model of the env's dynamics that a magail run has learned as a Gymnasium env."""

import os
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from ppo_db.agent import Agent, load_agent
from ppo_db.errors import UsageError
from ppo_db.models.actions import action_vectors
from ppo_db_envs.gymnasium.spaces import ActionCodec

Reward = Callable[[np.ndarray, Any, np.ndarray], float]


class LearnedEnv(gymnasium.Env):
    """An env whose steps a learned model predicts. Observations are flat vectors, with discrete parts one-hot.

    An episode starts at the first observation of a demonstration, and ends only at the time limit.
    """

    def __init__(self, agent: Agent, reward: Reward, max_episode_steps: int | None = None) -> None:
        self._agent = agent
        self._simulator = simulator = agent.policy.simulator
        self._reward = reward
        self._limit = max_episode_steps or int(simulator.longest_episode)
        self._actions = ActionCodec(agent.spec.action)
        self._starts = simulator.starts.numpy()
        self._next = agent.engine.compile(self._next_graph)
        self._observation, self._steps = self._starts[0], 0
        self.observation_space = spaces.Box(simulator.lowest.numpy(), simulator.highest.numpy())
        self.action_space = self._actions.space()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        """Starts an episode. `options={"observation": ...}` chooses its first observation."""
        super().reset(seed=seed)
        start = (options or {}).get("observation", self.np_random.choice(self._starts))
        self._observation, self._steps = np.array(start, np.float32), 0
        return self._observation.copy(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        before, noise = self._observation, self._simulator.draw_noise(self.np_random, (1,))
        self._observation = self._next(before[None], self._actions.encode([action]), noise).numpy()[0]
        self._steps += 1
        reward = float(self._reward(before, action, self._observation))
        return self._observation.copy(), reward, False, self._steps >= self._limit, {}

    def _next_graph(self, observations: tf.Tensor, actions: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        agent = self._agent
        outcomes = self._simulator(
            observations, agent.scaling(observations), action_vectors(agent.spec.action, actions)
        )
        return self._simulator.within_range(outcomes.sample(noise))


def load_simulator(
    source: str | os.PathLike[str], reward: Reward, max_episode_steps: int | None = None, *, trust: bool = False
) -> LearnedEnv:
    """Returns the env that a magail run has learned. `reward(observation, action, next_observation)` is its reward.

    By default an episode lasts as long as the longest demonstration.
    """
    if not callable(reward):
        raise UsageError(f"reward cannot be {reward!r}. Give a function of observation, action and next observation.")
    agent = load_agent(source, trust=trust)
    if not hasattr(agent.policy, "simulator"):
        raise UsageError(f"{source} is a run of {agent.config.algo}, which learns no env. Give a run of magail.")
    with agent.engine.placed():
        return LearnedEnv(agent, reward, max_episode_steps)
