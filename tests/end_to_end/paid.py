"""An env whose score a test decides, so that the test knows which model is the best."""

import gymnasium
import numpy as np


class Paid(gymnasium.Env):
    """Every episode lasts four steps, and scores `pay`."""

    pay = 0.0
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, size=2):
        self.observation_space = gymnasium.spaces.Box(0, 1, (size,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        self.steps += 1
        return self._observe(), self.pay / 4, self.steps == 4, False, {}

    def _observe(self):
        return self.np_random.random(self.observation_space.shape, np.float32)


gymnasium.register("Paid-v0", Paid)

PAID_DQN = {"env": "tests.end_to_end.paid:Paid-v0", "algo": "dqn", "envs_per_process": 2, "workers": 0, "eager": True}
PAID_DQN |= {"nsteps_per_seg": 8, "nsegs_per_env": 1, "replay_size": 40, "learning_starts": 0, "replay_ratio": 0.0625}
PAID_DQN |= {"batch_size": 4, "hidden": "4", "scaling_steps": 8, "eval_every": 1, "eval_episodes": 1}
"""A run with a replay, whose updates have 16 steps, one gradient step and one evaluation."""
