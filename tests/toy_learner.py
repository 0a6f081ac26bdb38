"""A learner that shares nothing with PPO: it counts each action's rewards, and plays the best one ε-greedily."""

import numpy as np
import tensorflow as tf

import ppo_db
from ppo_db.compute.seeds import generator
from ppo_db.config.algorithms.row import Algorithm
from ppo_db.learners.base import Learner
from ppo_db.models.policy import Policy


class TallySettings(ppo_db.Settings):
    tau: float = 0.5
    """The share of random actions."""


class TallyPolicy(Policy):
    def __init__(self, config, spec, layers):
        self.means = layers.variable(np.zeros(spec.action.size))
        self._tau = config.algo_settings["tau"]

    def draw_noise(self, rng, shape):
        explores = rng.random((*shape, 1)) < self._tau
        return np.float32(1000 * explores * rng.random((*shape, self.means.shape[0])))

    def decide(self, observations, memory, noise):
        actions = tf.argmax(self.means + noise, axis=1, output_type=tf.int32)
        return actions, tf.zeros(actions.shape), tf.zeros((*actions.shape, 0)), memory


class Tally(Learner):
    def __init__(self, agent, envs, communicator, progress):
        super().__init__(agent, envs, communicator, progress)
        self.rollout = ppo_db.Rollout(envs, agent.actor, agent.config.rollout_steps)
        self.counts = np.zeros(agent.spec.action.size)

    def step(self):
        trajectory = self.rollout.collect(generator(self.agent.config.seed, "actions", self.updates))
        self._record_episodes(trajectory)
        means = self.agent.policy.means.numpy()
        for action, reward in zip(trajectory.actions.ravel(), trajectory.game_rewards.ravel(), strict=True):
            self.counts[action] += 1
            means[action] += (reward - means[action]) / self.counts[action]
        self.agent.policy.means.assign(means)
        return self._finish_update(trajectory.actions.size) | {"rarest_count": self.counts.min()}

    def common_state(self):
        return super().common_state() | {"counts": self.counts.copy()}

    def set_common_state(self, state):
        super().set_common_state(state)
        self.counts = state["counts"]

    def own_state(self):
        return self.rollout.get_state()

    def set_own_state(self, state):
        return len(self.rollout.set_state(state))


ROW = Algorithm(
    learner="tests.toy_learner:Tally",
    policy="tests.toy_learner:TallyPolicy",
    settings=TallySettings,
    defining={"nsteps_per_seg": 7, "input_scaling": "none"},
)
