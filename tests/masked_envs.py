"""Envs with action masks. Those that are `strict` raise an error at an illegal action, wherever it comes from."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import turn_based_aec_to_parallel

MASK_SPACES = {
    "binary": spaces.MultiBinary(4),
    "bool": spaces.Box(0, 1, (4,), bool),
    "float": spaces.Box(0, 1, (2, 2), np.float32),
    "discrete": spaces.MultiDiscrete([2] * 4),
}


class Cells(gymnasium.Env):
    """Take each of four cells once, of which one is gone at the start. A cell pays its number.

    The last mask is all zeros, or in `info` it is missing. `where` may also be "steps", for none at a reset.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    action_space = spaces.Discrete(4)

    def __init__(self, where="observation", form="binary", strict=True, render_mode=None):
        self.where, self.mask_space, self.strict, self.render_mode = where, MASK_SPACES[form], strict, render_mode
        self.observation_space = spaces.Box(0, 3, (1,))
        if where == "observation":
            self.observation_space = spaces.Dict(a_count=self.observation_space, action_mask=self.mask_space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.free = np.arange(4) != self.np_random.integers(4)
        observation, info = self.observe()
        return observation, {} if self.where == "steps" else info

    def step(self, action):
        assert self.free[action] or not self.strict, "an illegal action"
        self.free[action] = False
        observation, info = self.observe()
        return observation, float(action), not self.free.any(), False, info

    def observe(self):
        count = np.float32([self.free.sum()])
        mask = self.free.astype(self.mask_space.dtype).reshape(self.mask_space.shape)
        if self.where == "observation":
            return {"a_count": count, "action_mask": mask}, {}
        return count, {"action_mask": mask} if self.free.any() else {}

    def render(self):
        return np.zeros((32, 32, 3), np.uint8)


class Dials(gymnasium.Env):
    """Two choices at once, with a tuple of masks in `info`, as Gymnasium has it. One option of each is illegal."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.MultiDiscrete([2, 3], start=[0, -1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.masks = tuple(np.int8(np.arange(count) != self.np_random.integers(count)) for count in (2, 3))
        return 0, {"action_mask": self.masks}

    def step(self, action):
        assert self.masks[0][action[0]] and self.masks[1][action[1] + 1], "an illegal action"
        return 0, float(action.sum()), False, True, {"action_mask": self.masks}


class CellsForTwo(ParallelEnv):
    """`careful` plays Cells, with its mask in its info. `free` has no mask, and earns its action."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("careful", "free")

    def __init__(self):
        self.cells = Cells("info")

    def observation_space(self, agent):
        return self.cells.observation_space

    def action_space(self, agent):
        return self.cells.action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        observation, info = self.cells.reset(seed=seed)
        return dict.fromkeys(self.agents, observation), {"careful": info, "free": {}}

    def step(self, actions):
        observation, reward, terminated, _, info = self.cells.step(actions["careful"])
        seen, ends, cuts = (dict.fromkeys(self.agents, value) for value in (observation, terminated, False))
        return seen, {"careful": reward, "free": actions["free"]}, ends, cuts, {"careful": info, "free": {}}


def tic_tac_toe():
    """PettingZoo's game, without the wrapper that forgives an illegal move by ending the game."""
    from pettingzoo.classic.tictactoe.tictactoe import raw_env

    return turn_based_aec_to_parallel(raw_env())


class DropsInfo(gymnasium.Wrapper):
    def reset(self, **keywords):
        return self.env.reset(**keywords)[0], {}

    def step(self, action):
        return *self.env.step(action)[:4], {}


class NotesIllegal(gymnasium.Wrapper):
    """Says in `info["illegal"]` whether the mask of the previous info forbade the action."""

    def reset(self, **keywords):
        observation, self.info = self.env.reset(**keywords)
        return observation, self.info

    def step(self, action):
        is_illegal = not self.info["action_mask"][action]
        *outcome, self.info = self.env.step(action)
        return *outcome, self.info | {"illegal": is_illegal}


gymnasium.register("Cells-v0", Cells)
gymnasium.register("Dials-v0", Dials)
