"""Small envs that can be saved and restored, and some that cannot."""

import gymnasium
import numpy as np


class Corridor(gymnasium.Env):
    """Actions go left and right. Each of `rewards` is paid on entering its place, the first time.

    With a `step_cost`, the furthest of them ends the game.

    A `pit` lies at −3, and cannot be left. A "dead end" pays once, and a "loop" at every step.
    """

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, rewards=None, pit=None, step_cost=0):
        self.rewards, self.pit, self.step_cost = rewards or {}, pit, step_cost
        self.x = self.furthest = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.furthest = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        was_trapped = self.pit and self.x == -3
        if not was_trapped:
            self.x = max(self.x + 2 * int(action) - 1, -3)
        reward = self.rewards.get(self.x, 0) if self.x > self.furthest else 0
        if self.pit and self.x == -3 and (self.pit == "loop" or not was_trapped):
            reward = 1
        self.furthest = max(self.furthest, self.x)
        is_over = self.x == max(self.rewards, default=None) and bool(self.step_cost)
        return np.float32([self.x]), reward - self.step_cost, is_over, False, {"position": self.x}

    def get_state(self):
        return {"x": self.x, "furthest": self.furthest}

    def set_state(self, state):
        self.x, self.furthest = state["x"], state["furthest"]


class Drifting(Corridor):
    """Its state leaves out a count that matters."""

    steps = 0

    def step(self, action):
        self.steps += 1
        return super().step(1 - action if self.steps % 7 == 0 else action)


class LookAlike(Corridor):
    """The places from 50 to 89 look like those from 0 to 39."""

    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"position": self.x - 50 if 50 <= self.x < 90 else self.x}


class Timed(Corridor):
    """A game lasts for 100 steps, and each of the last 8 pays, wherever the player is."""

    clock = 0

    def step(self, action):
        observation, reward, _, _, info = super().step(action)
        self.clock += 1
        return observation, reward + (self.clock > 92), self.clock == 100, False, info

    def get_state(self):
        return super().get_state() | {"clock": self.clock}

    def set_state(self, state):
        super().set_state(state)
        self.clock = state["clock"]


class Opaque(Corridor):
    def get_state(self):
        return object()


class Heavy(Corridor):
    def get_state(self):
        return super().get_state() | {"ballast": np.random.default_rng(0).random(100_000)}


class Costly(Corridor):
    """Each step has a cost that no float holds exactly."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - 0.01 * np.sin(self.x) ** 2, *rest
