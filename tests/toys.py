"""Small envs that tests can predict or break. Importable by workers, so nothing here needs TensorFlow."""

import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Shows its step count and a number drawn at reset. Action 1 earns 1, and action 2 ends the episode."""

    observation_space = spaces.Box(0, 1000, (2,), np.float32)
    action_space = spaces.Discrete(3)

    def __init__(self, limit=5, action_taken=None):
        self.limit, self.action_taken = limit, action_taken

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count, self.label = 0, self.np_random.integers(1000)
        return self.observe(), {}

    def step(self, action):
        self.count += 1
        action = action if self.action_taken is None else self.action_taken
        return self.observe(), float(action == 1), action == 2, self.count >= self.limit, {}

    def observe(self):
        return np.float32([self.count, self.label])


class Cue(gymnasium.Env):
    """Episodes of one step, which earns 1 if the action's side is the cue's."""

    observation_space = spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, continuous=False):
        self.action_space = spaces.Box(-1, 1, (1,), np.float32) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = np.float32([self.np_random.choice([-1, 1])])
        return self.cue, {}

    def step(self, action):
        return self.cue, float(np.all((action > 0) == (self.cue > 0))), True, False, {}


class Ring(gymnasium.Env):
    """A walk on five places around a circle. An episode ends by chance, which pays 1, or after 9 steps."""

    observation_space = spaces.Box(-1, 1, (2,), np.float32)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.count = self.np_random.integers(5), 0
        return self.observe(), {}

    def step(self, action):
        self.place, self.count, luck = (self.place + action - 1) % 5, self.count + 1, self.np_random.random()
        won, timed_out, side = luck < 0.15, self.count == 9, self.observe()[0] > 0
        info = {"side": side, "name": "east" if side else "west", "luck": luck}
        return self.observe(), float(won), won, timed_out, info | ({"won": won} if won or timed_out else {})

    def observe(self):
        return np.float32([np.cos(0.4 * np.pi * self.place), np.sin(0.4 * np.pi * self.place)])


class Faulty(Counter):
    """Breaks at once or, given a `trigger` path, as soon as that file exists. With `rank`, only there."""

    def __init__(self, fault, trigger=None, rank=-1):
        super().__init__()
        self.fault, self.trigger = fault, trigger
        self.chosen = rank < 0 or str(rank) in (os.getenv("PMI_RANK"), os.getenv("OMPI_COMM_WORLD_RANK"))

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if not self.chosen or (self.trigger and not Path(self.trigger).exists()):
            return observation, reward, *rest
        if self.fault == "raise":
            raise KeyError("no such lever")
        if self.fault == "hang":
            time.sleep(1000)
        broken = {"nan": observation * np.nan, "shape": observation[:1]}.get(self.fault, observation)
        return broken, np.inf if self.fault == "reward" else reward, *rest


class Forgetful(Counter):
    """Ignores its seed, so no episode can be played again."""

    def observe(self):
        return np.float32([self.count, int.from_bytes(os.urandom(3))])


class Imports(Counter):
    """Shows whether its process has loaded TensorFlow and MPI."""

    def observe(self):
        return np.float32([name in sys.modules for name in ("tensorflow", "mpi4py")])


class AnySpaces(gymnasium.Env):
    """Samples its observations, and pays the size of a continuous action."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.sample(), float(np.abs(action).sum()), False, False, {}


gymnasium.register("Faulty-v0", Faulty)
gymnasium.register("Forgetful-v0", Forgetful)
gymnasium.register("Counter-v0", Counter)
gymnasium.register("Cue-v0", Cue)
gymnasium.register("Ring-v0", Ring)
