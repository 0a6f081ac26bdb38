"""The arrays through which envs and their caller exchange one step."""

import dataclasses
import enum
import mmap
from typing import Any, NamedTuple

import numpy as np

from ppo_db_envs.atari.tapes import Tape
from ppo_db_envs.infos import Info
from ppo_db_envs.spec import EnvSpec

NO_ROOM = -1


class Fate(enum.IntEnum):
    """How the player of an Atari game fares at a step. In any other env, it is always `ALIVE`."""

    ALIVE = 0
    DYING = 1  # The game is still showing a death.
    DIED = 2  # A death began.
    WAITING = 3  # The player is alive, but a drill replaced the action with NOOP.

    @classmethod
    def of(cls, atari_info: dict[str, Any]) -> "Fate":
        return cls.DIED if atari_info.get("died") else cls.DYING if atari_info.get("dying") else cls.ALIVE

    @classmethod
    def show_death(cls, fates: np.ndarray) -> np.ndarray:
        return (fates == cls.DYING) | (fates == cls.DIED)


class Episode(NamedTuple):
    """A finished episode, with its unclipped score. On Atari it is a whole game, with all its lives."""

    env: int
    score: float
    length: int
    rooms: tuple[int, ...] = ()  # The rooms visited, in an Atari game that reports them.
    positions: int = 0  # How many distinct positions were visited, in such a game.
    cut: bool = False  # Whether a step limit ended it. It might have gone on to another score.
    agent_scores: tuple[tuple[str, float], ...] = ()  # In a team, each agent's name and its own score.


@dataclasses.dataclass(frozen=True)
class Step:
    """What a group of envs returned. The arrays are overwritten by that group's next step.

    An env that ended has already been reset: `observations` starts its next episode, and
    `final_observations` (meaningless for the other envs) ends the last one.
    """

    observations: np.ndarray
    final_observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    rooms: np.ndarray
    fates: np.ndarray
    episodes: list[Episode]
    infos: dict[int, Info] = dataclasses.field(default_factory=dict)
    """The watched `info` values of this step, by the env's index. It is empty if no key is watched."""
    tapes: dict[int, Tape] = dataclasses.field(default_factory=dict)
    """The tapes of the Atari games that ended, by the env's index."""


class StepReport(NamedTuple):
    """The part of a step that does not fit the shared arrays."""

    episodes: list[Episode]
    infos: dict[int, Info]
    tapes: dict[int, Tape]


def _layout(spec: EnvSpec, count: int) -> np.dtype:
    observations = (spec.observation.dtype, (count, *spec.observation.shape))
    fields: list[Any] = [
        ("rewards", np.float64, (count,)),
        ("actions", spec.action.dtype, (count, *spec.action.shape)),
        ("observations", *observations),
        ("final_observations", *observations),
        ("rooms", np.int16, (count,)),
        ("fates", np.int8, (count,)),
        ("terminated", np.bool_, (count,)),
        ("truncated", np.bool_, (count,)),
    ]
    return np.dtype(fields, align=True)


class StepBuffers:
    """Arrays with one row per env, laid over a block of memory that processes may share."""

    def __init__(self, spec: EnvSpec, count: int, memory: mmap.mmap | bytearray) -> None:
        record = np.ndarray((), _layout(spec, count), buffer=memory)
        self.frame_stack = spec.observation.frame_stack
        self.actions = record["actions"]
        self.observations = record["observations"]
        self.final_observations = record["final_observations"]
        self.rewards = record["rewards"]
        self.terminated = record["terminated"]
        self.truncated = record["truncated"]
        self.rooms = record["rooms"]
        self.fates = record["fates"]

    @staticmethod
    def size(spec: EnvSpec, count: int) -> int:
        return _layout(spec, count).itemsize

    def step(self, rows: slice, reports: list[StepReport]) -> Step:
        return Step(
            self.observations[rows],
            self.final_observations[rows],
            self.rewards[rows],
            self.terminated[rows],
            self.truncated[rows],
            self.rooms[rows],
            self.fates[rows],
            sorted(episode for report in reports for episode in report.episodes),
            {env: info for report in reports for env, info in report.infos.items()},
            {env: tape for report in reports for env, tape in report.tapes.items()},
        )
