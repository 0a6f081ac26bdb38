"""Plays an expedition: a few moves from a saved state. A search is made of many of these.

A move holds one action for several steps. It also has its own seed for the env's randomness, such as sticky actions.
So the same moves from the same state always play out the same, in any env and any process.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppo_db_envs.adapter import ArrayEnv
from ppo_db_envs.atari.env import AtariEnv
from ppo_db_envs.infos import Info, chosen
from ppo_db_envs.packing import compressed, decompressed
from ppo_db_envs.spec import ActionSpec
from ppo_db_envs.vector.buffers import NO_ROOM, Fate


def move_type(action: ActionSpec) -> np.dtype:
    """Returns the dtype of an array of moves. The last two fields record how sticky actions delayed a move."""
    planned: list[Any] = [("action", action.dtype, action.shape), ("steps", "u2"), ("seed", "u4")]
    return np.dtype([*planned, ("stuck_action", "u1"), ("stuck_frames", "u1")])


class Expedition(NamedTuple):
    state: bytes  # A compressed snapshot of the env
    moves: np.ndarray
    steps_left: int  # Until the game's step limit
    ends_at_lost_life: bool
    ends_at_penalty: bool  # A penalty is a negative reward.
    steps_to_prove: int
    """A state is proven safe if the expedition goes on for this many steps after it. Otherwise it may be a fall."""
    score: float = 0.0  # Of the game so far
    gains: float = 0.0  # The sum of its positive rewards
    unsaved_moves: int = 0  # The states after this many first moves are not needed.
    spare_moves: int = 0
    """This many of the last moves are played only to prove the state after a reward, which must not be lost."""


class Sight(NamedTuple):
    """The last step of a move, which is all that a search shows to its bonus."""

    before: np.ndarray
    action: np.ndarray
    after: np.ndarray
    info: Info


class Stop(NamedTuple):
    """The end of a move. Its points run from the start of the game, and its counts from that of the expedition."""

    steps: int
    score: float
    gains: float  # The sum of the positive rewards
    setbacks: int  # The number of moves that lost a life or met a penalty
    rightward: int  # The steps for which Atari's joystick was pushed right, less those for left
    downward: int
    is_game_over: bool
    room: int
    frame_checksum: int  # Of the newest frame, as in a `Tape`
    # These are None unless the state was proven safe.
    state: bytes | None
    sight: Sight | None


class Journey(NamedTuple):
    """What happened on an expedition. There is one stop for each of the moves that it played."""

    moves: np.ndarray
    stops: list[Stop]
    ends_in_death: bool
    # These have an entry for each step.
    rewards: np.ndarray
    fates: np.ndarray
    infos: list[Info]


RoomWatcher = Callable[[AtariEnv, int, bool], None]


def travel(env: ArrayEnv, expedition: Expedition, info_keys: Sequence[str], watch_room: RoomWatcher) -> Journey:
    traveller, moves = _Traveller(env, expedition, info_keys, watch_room), expedition.moves.copy()
    for number, move in enumerate(moves):
        is_spare = number >= len(moves) - expedition.spare_moves
        if traveller.has_ended or (is_spare and not traveller.is_proving_a_reward):
            break
        traveller.play(move)
    return traveller.journey(moves)


class _Traveller:
    """Plays the moves of one expedition, and keeps its record."""

    def __init__(self, env: ArrayEnv, plan: Expedition, info_keys: Sequence[str], watch_room: RoomWatcher) -> None:
        self._env, self._plan, self._info_keys, self._watch_room = env, plan, info_keys, watch_room
        self._game = env if isinstance(env, AtariEnv) else None
        self._before = self._observation = env.restore(decompressed(plan.state))
        self._lives, self._room = self._game.ale.lives() if self._game else 0, NO_ROOM
        self._score, self._gains = plan.score, plan.gains
        self._setbacks = self._rightward = self._downward = 0
        self._proven_at = 0  # The step at which the state after the latest reward is proven safe
        self.has_ended = self._is_game_over = self._has_lost_life = False
        self._rewards: list[float] = []
        self._fates: list[Fate] = []
        self._infos: list[Info] = []
        self._stops: list[tuple[Stop, Any]] = []  # Each with its snapshot, if that may be needed

    @property
    def is_proving_a_reward(self) -> bool:
        return len(self._rewards) < self._proven_at

    def play(self, move: np.void) -> None:
        """Also writes into `move` how it played out: its steps, and its delay by sticky actions."""
        game, first_step, had_setback = self._game, len(self._rewards), False
        last_step = first_step + int(move["steps"])
        self._env.reseed(int(move["seed"]))
        if game:
            move["stuck_action"], game.stuck_frames = game.executed_action, 0
        while len(self._rewards) < last_step and not self.has_ended:
            had_setback |= self._step(move["action"], last_step)
        steps = len(self._rewards) - first_step
        move["steps"], move["stuck_frames"] = steps, game.stuck_frames if game else 0
        stick = game.get_action_meanings()[move["action"]] if game else ""
        self._setbacks += had_setback
        self._rightward += (("RIGHT" in stick) - ("LEFT" in stick)) * steps
        self._downward += (("DOWN" in stick) - ("UP" in stick)) * steps
        self._add_stop(move["action"])

    def journey(self, moves: np.ndarray) -> Journey:
        stops = []
        for stop, snapshot in self._stops:
            is_safe = snapshot is not None and len(self._rewards) - stop.steps >= self._plan.steps_to_prove
            stops.append(stop._replace(state=compressed(snapshot)) if is_safe else stop._replace(sight=None))
        by_step = np.array(self._rewards), np.array(self._fates, np.int8), self._infos
        return Journey(moves[: len(stops)], stops, self._has_lost_life, *by_step)

    def _step(self, action: Any, last_step_of_move: int) -> bool:
        """Returns whether the step was a setback."""
        plan, self._before = self._plan, self._observation
        self._observation, reward, terminated, truncated, info = self._env.step(action)
        if not np.isfinite(reward):
            raise ValueError(f"its reward is {reward}")
        atari_info = info if self._game else {}  # In another env, the same keys may mean anything.
        self._rewards.append(reward)
        self._fates.append(Fate.of(atari_info))
        self._infos.append(chosen(info, self._info_keys))
        if reward:
            self._score, self._gains = _added(self._score, reward), _added(self._gains, max(reward, 0))
        if reward > 0:
            self._proven_at = last_step_of_move + plan.steps_to_prove
        if self._game and "room" in info:
            self._watch_room(self._game, info["room"], info["dying"])

        steps, lives, self._room = len(self._rewards), atari_info.get("lives", 0), atari_info.get("room", NO_ROOM)
        self._has_lost_life, self._lives = lives < self._lives, lives
        self._is_game_over = terminated or truncated or steps >= plan.steps_left
        self.has_ended = self._is_game_over or (self._has_lost_life and plan.ends_at_lost_life)
        self.has_ended |= reward < 0 and plan.ends_at_penalty and steps > self._proven_at
        return self._has_lost_life or reward < 0

    def _add_stop(self, action: np.ndarray) -> None:
        is_needed = not self.has_ended and len(self._stops) >= self._plan.unsaved_moves
        stop = Stop(
            steps=len(self._rewards),
            score=self._score,
            gains=self._gains,
            setbacks=self._setbacks,
            rightward=self._rightward,
            downward=self._downward,
            is_game_over=self._is_game_over,
            room=self._room if self._fates[-1] == Fate.ALIVE else NO_ROOM,
            frame_checksum=zlib.crc32(self._observation[..., -1].tobytes()) if self._game else 0,
            state=None,
            sight=Sight(self._before, action, self._observation, self._infos[-1]) if is_needed else None,
        )
        self._stops.append((stop, self._env.snapshot() if is_needed else None))


def _added(points: float, reward: float) -> float:
    """Rounds the sum, so that rewards such as 0.1 and 0.2 reach the same tier in any order."""
    return float(f"{points + reward:.12g}")
