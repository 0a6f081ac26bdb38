"""Remembers the steps that led to a reward, which self-imitation (Oh et al., 2018) trains on again."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from ppo_db_envs.atari.env import NOOP
from ppo_db_envs.packing import compressed, decompressed
from ppo_db_envs.vector.buffers import Fate
from ppo_db_rollouts.trajectory import Trajectory

HORIZON = 600
"""At most this many steps before a reward count as having led to it."""
TRUST_IN_THE_CRITIC = 0.8
"""A drill that was cut short gets this share of its return, so that standing still does not beat the critic's value."""


class Stretch(NamedTuple):
    """T consecutive steps of one episode. Each frame is stored once."""

    frames: np.ndarray  # [T + frames per stack − 1, ...]
    actions: np.ndarray  # [T, ...]
    returns: np.ndarray  # [T], in the critic's units

    def stack(self, step: int) -> np.ndarray:
        """Returns the frames of the observation before a step."""
        return self.frames[step : step + len(self.frames) - len(self.actions) + 1]


Sample = tuple[Stretch, int]
"""A stretch, and one of its steps."""


class Successes:
    """Holds the latest `capacity` steps that were followed by a reward within HORIZON steps, and no setback.

    A setback is a death or a penalty. A drill that is cut short counts too, and its return is the critic's guess.
    """

    def __init__(self, num_envs: int, capacity: int, gamma: float) -> None:
        self._capacity, self._gamma = capacity, gamma
        self._stretches: deque[Stretch] = deque()
        self._size = 0
        self._frames: list[list[np.ndarray]] = [[] for _ in range(num_envs)]
        self._actions: list[list[np.ndarray]] = [[] for _ in range(num_envs)]
        """Each env's steps since its last reward, which may yet lead to one."""

    def __len__(self) -> int:
        return self._size

    def add(self, trajectory: Trajectory, returns: np.ndarray) -> None:
        """`returns` [envs, steps] are the critic's targets. Earlier steps get that of the reward's step, discounted."""
        store, is_rewarded = trajectory.store, trajectory.game_rewards > 0
        is_success = is_rewarded | (trajectory.truncated & ~trajectory.in_games)
        returns = np.where(is_rewarded, returns, TRUST_IN_THE_CRITIC * returns)
        is_break = is_success | trajectory.ends | Fate.show_death(trajectory.fates) | (trajectory.game_rewards < 0)
        taken = trajectory.actions.copy()
        taken[trajectory.fates == Fate.WAITING] = NOOP
        for env, (frames, actions) in enumerate(zip(self._frames, self._actions, strict=True)):
            newest = store.frames[store.index[env, :-1, -1]]
            for time, action in enumerate(taken[env]):
                if not actions:
                    frames += list(store.frames[store.index[env, time, :-1]])
                frames.append(newest[time])
                actions.append(action)
                if len(actions) > HORIZON:
                    del frames[0], actions[0]
                if is_success[env, time]:
                    discounts = self._gamma ** np.arange(len(actions))[::-1]
                    self._keep(Stretch(np.array(frames), np.array(actions), returns[env, time] * discounts))
                if is_break[env, time]:
                    del frames[:], actions[:]

    def sample(self, count: int, rng: np.random.Generator) -> list[Sample]:
        stretches = list(self._stretches)
        firsts = np.cumsum([0, *(len(stretch.actions) for stretch in stretches)])
        steps = rng.integers(self._size, size=count)
        numbers = firsts.searchsorted(steps, "right") - 1
        return [(stretches[number], step) for number, step in zip(numbers, steps - firsts[numbers], strict=True)]

    def get_state(self) -> dict[str, Any]:
        unfinished = [(np.array(one), np.array(other)) for one, other in zip(self._frames, self._actions, strict=True)]
        return {"kept": compressed(list(map(tuple, self._stretches))), "unfinished": compressed(unfinished)}

    def set_state(self, state: dict[str, Any], *, episodes_restart: bool = False) -> None:
        self._stretches, self._size = deque(), 0
        for arrays in decompressed(state["kept"]):
            self._keep(Stretch(*arrays))
        if not episodes_restart:
            unfinished = decompressed(state["unfinished"])
            self._frames, self._actions = ([list(arrays[part]) for arrays in unfinished] for part in (0, 1))

    def _keep(self, stretch: Stretch) -> None:
        self._stretches.append(stretch)
        self._size += len(stretch.actions)
        while self._size > self._capacity and len(self._stretches) > 1:
            self._size -= len(self._stretches.popleft().actions)
