"""Tests whether an env can be saved and restored, as a search needs."""

import contextlib
from typing import Any

import numpy as np

from ppo_db_envs.adapter import ArrayEnv, EnvFactory, open_env
from ppo_db_envs.atari.env import UNRESTORABLE_ROM, AtariEnv
from ppo_db_envs.packing import compressed, decompressed
from ppo_db_envs.survey import random_actions

_TRIALS, _STEPS = 6, 20
_METHODS = "Give the env a get_state() that returns its state, and a set_state(state) that goes back to it"


def why_not_restorable(factory: EnvFactory, states: int, memory: float) -> str:
    """Returns the cause and its fix, or "" if random play goes on from a snapshot just as it did the first time.

    `states` snapshots must also fit into `memory` bytes.
    """
    with contextlib.closing(open_env(factory)) as env:
        if isinstance(env, AtariEnv):
            is_whole = env.game.rom != UNRESTORABLE_ROM
            return "" if is_whole else "the emulator's state does not hold this game's screen. Choose another game"
        if env.plays_atari:
            return "the emulator's state does not hold what wrappers remember. Leave --wrapper out"
        if missing := [name for name in ("get_state", "set_state") if not env.env.has_wrapper_attr(name)]:
            return f"it has no {missing[0]} method. {_METHODS}, or use ppo-db train"
        for trial in range(_TRIALS):
            earlier, later = random_actions(env.action_spec, np.random.default_rng(trial), (2, _STEPS))
            env.reset(seed=trial)
            if _play(env, earlier[: trial**2], trial)[1]:
                env.reset(seed=trial)
            try:
                saved = compressed(env.snapshot())
            except TypeError as error:
                return f"its state cannot be stored: {error}"
            if states * len(saved) > memory:
                return (
                    f"{states:,} of them, at {len(saved) / 1e6:,.1f} MB each, do not fit into {memory / 1e9:.1f} GB. "
                    "Lower --archive_size, or let get_state return less"
                )
            first_time = _play(env, later, trial)
            env.reset(seed=trial + _TRIALS)  # What a reset draws, such as a level, must be in the state too.
            env.restore(decompressed(saved))
            if _play(env, later, trial) != first_time:
                return (
                    "after set_state, the same actions played out differently. Let get_state return all that steps "
                    "depend on, and leave out any wrapper that remembers earlier steps"
                )
    return ""


def _play(env: ArrayEnv, actions: np.ndarray, seed: int) -> tuple[list[Any], bool]:
    """Returns what each step gave, and whether the episode ended."""
    env.reseed(seed)
    outcomes = []
    for action in actions:
        observation, reward, terminated, truncated, _ = env.step(action)
        outcomes.append((observation.tobytes(), reward))
        if terminated or truncated:
            return outcomes, True
    return outcomes, False
