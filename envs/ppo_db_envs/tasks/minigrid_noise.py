"""Wrappers that add noise to any MiniGrid env. Importing them needs the minigrid extra."""

import copy
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from minigrid.core.actions import Actions
from minigrid.core.constants import COLOR_NAMES
from minigrid.core.roomgrid import RoomGrid
from minigrid.core.world_object import Ball
from minigrid.envs import PutNearEnv, UnlockEnv
from minigrid.minigrid_env import MiniGridEnv

from ppo_db_envs.errors import UnusableEnv
from ppo_db_envs.tasks.arguments import require_non_negative


class ObservationNoise(gymnasium.ObservationWrapper):
    """Adds N(0, std²) to every code of the view at every step, as DEIR does. No view ever repeats."""

    def __init__(self, env: gymnasium.Env, std: float = 0.1) -> None:
        require_non_negative("noise_std", std)
        super().__init__(env)
        self._std = std
        self._rng = np.random.default_rng()
        parts: Any = env.observation_space
        noisy_view = spaces.Box(-np.inf, np.inf, parts["image"].shape, np.float32)
        self.observation_space = spaces.Dict({**parts.spaces, "image": noisy_view})

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            # The noise has its own generator, so that a seed gives the same level as it does without noise.
            self._rng = np.random.default_rng(seed).spawn(1)[0]
        return super().reset(seed=seed, options=options)

    def observation(self, observation: dict[str, Any]) -> dict[str, Any]:
        view = observation["image"]
        return observation | {"image": view + self._std * self._rng.standard_normal(view.shape, np.float32)}


class NoisyTv(gymnasium.Wrapper):
    """RIDE's noisy TV: a ball near the start, to which `drop` gives a random colour from anywhere.

    That action drops nothing any more. The ball cannot be picked up, and never blocks a way.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._level: Any = env.unwrapped
        if reason := _why_no_tv(env):
            raise UnusableEnv(
                f"the noisy TV cannot go into {type(self._level).__name__}, {reason}. "
                "Choose a level such as MultiRoom or DoorKey, or use noise_std instead"
            )
        self._ball = _FixedBall()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        self._ball = _FixedBall()
        places = self._cells_near_start()
        self._level.put_obj(self._ball, *places[self.np_random.integers(len(places))])
        return self._level.gen_obs(), info | {"tv": 0.0}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        is_tv = action == Actions.drop
        if is_tv:
            self._ball.color = COLOR_NAMES[self.np_random.integers(len(COLOR_NAMES))]
        observation, reward, terminated, truncated, info = self.env.step(Actions.done if is_tv else action)
        return observation, reward, terminated, truncated, info | {"tv": float(is_tv)}

    def _cells_near_start(self) -> list[tuple[int, int]]:
        """Lists the empty cells that the agent can reach without passing a door, or else the agent's own cell."""
        grid = self._level.grid
        x, y = map(int, self._level.agent_pos)
        reached = [(x, y)]
        for x, y in reached:  # The list grows meanwhile.
            for i, j in ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)):
                if 0 <= i < grid.width and 0 <= j < grid.height and not grid.get(i, j) and (i, j) not in reached:
                    reached.append((i, j))
        return reached[1:] or reached


def _why_no_tv(env: gymnasium.Env) -> str:
    """The TV takes the action `drop` from the agent and gives the level `done` instead, so neither may matter there."""
    level: Any = env.unwrapped
    if env.action_space != spaces.Discrete(len(Actions)):
        return "which lacks MiniGrid's seven actions"
    if isinstance(level, PutNearEnv | RoomGrid) and not isinstance(level, UnlockEnv):
        return "where the agent may need the TV's action to drop things"
    if type(level).step is not MiniGridEnv.step:  # Only a level with rules of its own can give `done` a meaning.
        trial = copy.deepcopy(level)
        trial.reset(seed=0)
        if trial.step(Actions.done)[2]:
            return "where the TV's action would end the episode"
    return ""


class _FixedBall(Ball):
    """A ball that stays where it is. The agent walks over it, since it may lie in front of the only door."""

    def can_pickup(self) -> bool:
        return False

    def can_overlap(self) -> bool:
        return True
