"""Envs with the habits of real ones. Each shows a cue, 0 or 1, and pays 1 for the matching answer, ten times over."""

import random

import gymnasium
import numpy as np
from gymnasium import spaces


class Quiz(gymnasium.Env):
    observation_space = spaces.Box(0, 1, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.asked, self.cue = 0, self.next_cue()
        return self.shown(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = self.reward(action)
        self.asked, self.cue = self.asked + 1, self.next_cue()
        return self.shown(), reward, self.asked == 10, False, {}

    def next_cue(self):
        return int(self.np_random.random() < 0.5)

    def shown(self):
        return np.float32([self.cue])

    def reward(self, action):
        return float(action == self.cue)


class TwoDials(Quiz):
    """Both dials must be right."""

    action_space = spaces.MultiDiscrete([2, 3], start=[0, -1])

    def reward(self, action):
        return float(action.tolist() == [self.cue, 1 - 2 * self.cue])


class Switches(Quiz):
    action_space = spaces.MultiBinary((2, 1))

    def reward(self, action):
        return float(action.ravel().tolist() == [self.cue, 1 - self.cue])


class Heater(Quiz):
    def __init__(self, low=15, high=27):
        self.low, self.span = low, high - low
        self.action_space = spaces.Box(low, high, (1,), np.float32)

    def reward(self, action):
        return 1 - np.abs((action - self.low) / self.span - (0.25, 0.75)[self.cue])  # An array of one number.


class BareNumber(Quiz):
    def shown(self):
        return float(self.cue)


class Screen(Quiz):
    def __init__(self, shape=(40, 48, 3), declared="float32", given="float32", brightest=1.0):
        self.observation_space = spaces.Box(0, 255, tuple(shape), declared)
        self.given, self.brightest = given, brightest

    def shown(self):
        return np.full(self.observation_space.shape, (0.2, 0.8)[self.cue] * self.brightest).astype(self.given)


class Unseeded(Quiz):
    """Draws from a global generator."""

    def __init__(self, source="numpy"):
        self.draw = np.random.random if source == "numpy" else random.random
        self.share = self.draw()

    def next_cue(self):
        return int(self.draw() < 0.25 + self.share / 2)


class OldStep(Quiz):
    def step(self, action):
        return self.shown(), 0.0, False, {}


class OldReset(Quiz):
    def reset(self):
        return np.float32([0])


class Solitary(Quiz):
    """Like a simulator of which a process can hold only one."""

    is_open = False

    def __init__(self):
        assert not Solitary.is_open, "the simulator is already running"
        Solitary.is_open = True

    def close(self):
        Solitary.is_open = False


class Endless(Quiz):
    def step(self, action):
        return self.shown(), 1.0, False, False, {}


class Huge(Quiz):
    def __init__(self, what):
        if what == "actions":
            self.action_space = spaces.Discrete(10**9)
        elif what == "states":
            self.observation_space = spaces.Discrete(10**9)
        else:
            self.observation_space = spaces.Box(0, 255, (2000, 2000, 3), np.uint8)


for kind in Quiz, *Quiz.__subclasses__():
    gymnasium.register(f"{kind.__name__}-v0", kind)
gymnasium.register("NormalisedQuiz-v0", lambda: gymnasium.wrappers.NormalizeReward(Quiz()))


def odd(name, **keywords):
    """The settings that choose one of these envs."""
    return {"env": f"tests.odd_envs:{name}-v0", "env_kwargs": keywords}
