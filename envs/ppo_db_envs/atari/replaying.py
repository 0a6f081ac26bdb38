"""Plays a game again from its tape."""

import contextlib
from typing import Any, NamedTuple

import ale_py
import numpy as np

from ppo_db_envs.atari.env import AtariEnv
from ppo_db_envs.atari.options import AtariOptions
from ppo_db_envs.atari.tapes import Snapshot, Tape
from ppo_db_envs.errors import UnusableEnv

_VIEW = ("pixel_noise", "box_noise", "resize", "stack_padding")
"""These options change what the agent sees, but not what happens in the game."""


class TapePlayer(AtariEnv):
    """An env in which every game is the tape's. The console gets the tape's actions, whatever `step` is given.

    With `view`, the frames are made as an env with those options would make them.
    """

    def __init__(self, tape: Tape, render_mode: str | None = None, view: AtariOptions | None = None) -> None:
        if tape.emulator_version != ale_py.__version__:
            raise UnusableEnv(
                f"the episode was played with ale-py {tape.emulator_version}, whose states ale-py {ale_py.__version__} "
                f"may misread. Install ale-py=={tape.emulator_version}, or choose a newer episode."
            )
        options = AtariOptions(**tape.options | {name: getattr(view, name) for name in _VIEW if view})
        super().__init__(tape.rom, options, render_mode, start=None if tape.is_whole_game else tape.start)
        self._tape = tape
        self._script = iter(())

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None or not self.game_continues:
            self.abandon_game()
            self._load_emulator(self._tape.start["emulator"])
            self.np_random.bit_generator.state = self._tape.random
            self._script = iter(self._tape.executed.tolist())
        return super().reset()

    def _action_to_execute(self, action: int) -> int:
        super()._action_to_execute(action)  # The noise comes from the same generator, so its draws must be made.
        return next(self._script, 0)


class Replayed(NamedTuple):
    score: float
    last_frame: int | None  # Its checksum, as in a `Tape`. It is None if the frames were made for another view.
    snapshot: Snapshot | None


def replay(tape: Tape, snapshot_at: int | None = None, view: AtariOptions | None = None) -> Replayed:
    """Plays the whole tape, and takes a snapshot after `snapshot_at` steps. It is None if the game is over by then."""
    with contextlib.closing(TapePlayer(tape, view=view)) as env:
        env.reset()
        snapshot = env.snapshot() if snapshot_at == 0 else None
        for step, action in enumerate(tape.actions.tolist(), 1):
            if env.game_continues:
                env.reset()
            env.step(action)
            if step == snapshot_at and not env.ale.game_over(with_truncation=False):
                snapshot = env.snapshot()
        played = env.tape()
    assert played is not None
    return Replayed(played.score, played.last_frame if played.options == tape.options else None, snapshot)
