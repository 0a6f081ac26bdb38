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


def travel(
    env: ArrayEnv, expedition: Expedition, info_keys: Sequence[str], watch_room: Callable[[AtariEnv, int, bool], None]
) -> Journey:
    observation = env.restore(decompressed(expedition.state))
    game = env if isinstance(env, AtariEnv) else None
    lives, moves = game.ale.lives() if game else 0, expedition.moves.copy()
    rewards: list[float] = []
    stops: list[Stop] = []
    fates, infos, snapshots = [], [], []
    score, gains = expedition.score, expedition.gains
    setbacks = rightward = downward = 0
    has_ended = has_lost_life = False
    proven_at = 0  # The step at which the state after the latest reward is proven safe
    for number, move in enumerate(moves):
        if number >= len(moves) - expedition.spare_moves and len(rewards) >= proven_at:
            break
        env.reseed(int(move["seed"]))
        first_step, had_setback = len(rewards), False
        if game:
            move["stuck_action"], game.stuck_frames = game.executed_action, 0
        while len(rewards) - first_step < move["steps"] and not has_ended:
            before = observation
            observation, reward, terminated, truncated, info = env.step(move["action"])
            if not np.isfinite(reward):
                raise ValueError(f"its reward is {reward}")
            atari_info = info if game else {}  # In another env, the same keys may mean anything.
            rewards.append(reward)
            if reward:
                score, gains = _added(score, reward), _added(gains, max(reward, 0))
            if reward > 0:
                proven_at = first_step + int(move["steps"]) + expedition.steps_to_prove
            fates.append(Fate.of(atari_info))
            infos.append(chosen(info, info_keys))
            if game and "room" in info:
                watch_room(game, info["room"], info["dying"])

            has_lost_life, lives = atari_info.get("lives", 0) < lives, atari_info.get("lives", 0)
            had_setback |= has_lost_life or reward < 0
            is_game_over = terminated or truncated or len(rewards) >= expedition.steps_left
            has_ended = is_game_over or (has_lost_life and expedition.ends_at_lost_life)
            has_ended |= reward < 0 and expedition.ends_at_penalty and len(rewards) > proven_at

        move["steps"], move["stuck_frames"] = len(rewards) - first_step, game.stuck_frames if game else 0
        setbacks += had_setback
        stick = game.get_action_meanings()[move["action"]] if game else ""
        rightward += (("RIGHT" in stick) - ("LEFT" in stick)) * int(move["steps"])
        downward += (("DOWN" in stick) - ("UP" in stick)) * int(move["steps"])
        sums = len(rewards), score, gains, setbacks
        room = atari_info.get("room", NO_ROOM) if fates[-1] == Fate.ALIVE else NO_ROOM
        checksum = zlib.crc32(observation[..., -1].tobytes()) if game else 0
        is_needed = not has_ended and len(stops) >= expedition.unsaved_moves
        sight = Sight(before, move["action"], observation, infos[-1]) if is_needed else None
        stops.append(Stop(*sums, rightward, downward, is_game_over, room, checksum, None, sight))
        snapshots.append(env.snapshot() if is_needed else None)
        if has_ended:
            break

    def checked(stop: Stop, snapshot: Any) -> Stop:
        is_safe = snapshot is not None and len(rewards) - stop.steps >= expedition.steps_to_prove
        return stop._replace(state=compressed(snapshot)) if is_safe else stop._replace(sight=None)

    stops = list(map(checked, stops, snapshots))
    return Journey(moves[: len(stops)], stops, has_lost_life, np.array(rewards), np.array(fates, np.int8), infos)


def _added(points: float, reward: float) -> float:
    """Rounds the sum, so that rewards such as 0.1 and 0.2 reach the same tier in any order."""
    return float(f"{points + reward:.12g}")
