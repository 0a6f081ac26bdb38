"""Small teams and a walk, which tests can predict. Nothing here needs TensorFlow."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Solo(ParallelEnv):
    """A Gymnasium env as a team of one."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("only",)

    def __init__(self, env="CartPole-v1", limit=11):
        self.env = gymnasium.make(env, max_episode_steps=limit)

    def observation_space(self, agent):
        return self.env.observation_space

    def action_space(self, agent):
        return self.env.action_space

    def reset(self, seed=None, options=None):
        self.agents = ["only"]
        return {"only": self.env.reset(seed=seed)[0]}, {}

    def step(self, actions):
        outcome = self.env.step(actions["only"])
        self.agents = [] if outcome[2] or outcome[3] else self.agents
        return tuple({"only": part} for part in outcome)


class Cues(ParallelEnv):
    """Each agent sees a cue and its step count. `same` earns 1 for following its cue, and `other` for opposing it.

    `other` leaves after 2 steps, by `leaving`, and `same` times out after 5. With `unequal`, `other`'s actions are
    continuous, and it sees one more number.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    possible_agents = ("same", "other")

    def __init__(self, unequal=False, leaving="terminated", render_mode=None):
        self.unequal, self.leaving, self.render_mode = unequal, leaving, render_mode

    def observation_space(self, agent):
        return spaces.Box(-1, 5, (3 if self.unequal and agent == "other" else 2,))

    def action_space(self, agent):
        return spaces.Box(-3, 3, (1,)) if self.unequal and agent == "other" else spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.rng, self.count, self.agents = np.random.default_rng(seed), 0, ["other", "same"]
        return self.observe(), {}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        follows = {agent: bool(np.all(action > 0)) == (self.cues[agent] > 0) for agent, action in actions.items()}
        rewards = {agent: float(follows[agent] == (agent == "same")) for agent in actions}
        self.count += 1
        leaves = {agent: self.count == (2 if agent == "other" else 5) for agent in actions}
        terminated = {agent: leaves[agent] and agent == "other" and self.leaving == "terminated" for agent in actions}
        observations, self.agents = self.observe(), [agent for agent in self.agents if not leaves[agent]]
        return observations, rewards, terminated, {a: leaves[a] and not terminated[a] for a in actions}, {}

    def observe(self):
        self.cues = {agent: self.rng.choice([-1, 1]) for agent in self.agents}
        sizes = {agent: self.observation_space(agent).shape[0] for agent in self.agents}
        return {agent: np.float32([cue, self.count, 0][: sizes[agent]]) for agent, cue in self.cues.items()}

    def render(self):
        return np.full((32, 32, 3), 40 * self.count, np.uint8)


class Walk(gymnasium.Env):
    """A point on a line, paid its position until chance or time ends it. It steps right, left or not at all."""

    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(self, continuous=False):
        self.observation_space = spaces.Dict(achieved_goal=spaces.Box(-9, 9, (1,)), a_clock=spaces.Box(0, 13, (1,)))
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.count = self.np_random.uniform(-0.2, 0.2), 0
        return self.observe(), {}

    def step(self, action):
        self.place += 0.03 * (action[0] if np.ndim(action) else (1, -1, 0)[action])
        self.count += 1
        return self.observe(), self.place, self.np_random.random() < 0.06, self.count == 13, {}

    def observe(self):
        return {"achieved_goal": np.float32([self.place]), "a_clock": np.float32([self.count])}


gymnasium.register("Walk-v0", Walk)
