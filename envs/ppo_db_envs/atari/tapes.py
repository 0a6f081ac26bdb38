"""The record of one game, from which it can be played again frame by frame."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

Snapshot = dict[str, Any]
"""A moment of a game, as `AtariEnv.snapshot` returns it. It holds only arrays and numbers."""


class Tape(NamedTuple):
    """A game up to its end, or up to now. It takes a few kilobytes once it is compressed."""

    rom: str
    emulator_version: str
    options: dict[str, Any]  # The fields of `AtariOptions`
    start: Snapshot  # For a whole game it has only `emulator`: the console's state before it was reset.
    random: dict[str, Any]  # The env's generator at the start, which draws the no-ops and the noise
    actions: np.ndarray  # The action that the agent chose at each step
    executed: np.ndarray  # The action that the console got in each frame. Sticky actions make it differ.
    score: float
    last_frame: int | None  # A checksum of the frame after the last step, or None if its noise cannot be drawn again

    @property
    def is_whole_game(self) -> bool:
        """Whether the game began at its true start, and not at a stored state."""
        return "frames" not in self.start


@dataclasses.dataclass
class Recorder:
    """The part of a `Tape` that grows while its game is played."""

    start: Snapshot
    random: dict[str, Any]
    actions: bytearray = dataclasses.field(default_factory=bytearray)
    executed: bytearray = dataclasses.field(default_factory=bytearray)

    def get_state(self) -> dict[str, Any]:
        """Returns copies, under the names of a tape's fields."""
        played = {"actions": np.array(self.actions, np.uint8), "executed": np.array(self.executed, np.uint8)}
        return {"start": self.start, "random": self.random, **played}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["start"], state["random"], bytearray(state["actions"]), bytearray(state["executed"]))
