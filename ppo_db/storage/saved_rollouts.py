"""Rollouts as users get them: in a callback, or from `--save-rollouts`, which keeps a file per update and rank."""

import copy
import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

from ppo_db.errors import UsageError
from ppo_db.storage.archive import read_archive, write_archive
from ppo_db.storage.folder import RunFolder
from ppo_db_envs.spec import EnvSpec
from ppo_db_rollouts import Trajectory
from ppo_db_rollouts.frame_store import FrameStore

_FILES = f"update-{'[0-9]' * 9}-rank*.npz"


def _field(name: str, meaning: str) -> Any:
    return property(lambda rollout: rollout._content[name], doc=meaning)


class RolloutRecord:
    """T steps of one rank's N envs. Arrays are [N, T, ...]."""

    update: int
    rank: int
    _content: dict[str, Any]

    steps = _field("steps", "The run's agent steps after this rollout.")
    actions = _field("actions", "The actions, as the policy chose them.")
    game_rewards = _field("game_rewards", "The game's rewards, unclipped.")
    bonus = _field("bonus", "The bonus, before any weight or scale.")
    values = _field("values", "The critic's values, [N, T, value heads].")
    starts = _field("starts", "True at an episode's first step.")
    terminated = _field("terminated", "True where an episode came to its own end.")
    truncated = _field("truncated", "True where a time limit cut it.")
    drilling = _field("drilling", "The envs that played the drills of --route, and not whole games.")
    infos = _field("infos", "The info values that the run asked for, by key.")

    @functools.cached_property
    def observations(self) -> np.ndarray:
        return self._store.stacked(self._store.index[:, :-1])

    @functools.cached_property
    def next_observations(self) -> np.ndarray:
        """What each step led to. At an episode's end that is its true final observation."""
        observations = self._store.stacked(self._store.index[:, 1:])
        observations[self.terminated | self.truncated] = self._content["final_observations"]
        return observations

    @property
    def _store(self) -> FrameStore:
        content = self._content
        return FrameStore(EnvSpec.from_dict(content["spec"]).observation, content["frames"], content["stacks"])


@dataclasses.dataclass(frozen=True)
class SavedRollout(RolloutRecord):
    """A rollout that is read from its file on first use."""

    path: Path
    update: int
    rank: int

    @functools.cached_property
    def _content(self) -> dict[str, Any]:  # type: ignore[override]
        return read_archive(self.path)


class CopiedRollout(RolloutRecord):
    """A copy of a rollout in memory, which later updates do not overwrite."""

    def __init__(self, content: dict[str, Any], update: int, rank: int) -> None:
        self._content, self.update, self.rank = copy.deepcopy(content), update, rank


def rollout_content(spec: EnvSpec, trajectory: Trajectory, bonus: np.ndarray, steps: int) -> dict[str, Any]:
    return {
        "spec": spec.to_dict(),
        "steps": steps,
        "frames": trajectory.store.frames,
        "stacks": trajectory.store.index,
        "final_observations": trajectory.final_observations,
        "actions": trajectory.actions,
        "game_rewards": trajectory.game_rewards,
        "bonus": bonus,
        "values": trajectory.values[:, :-1],
        "starts": trajectory.starts[:, :-1],
        "terminated": trajectory.terminated,
        "truncated": trajectory.truncated,
        "drilling": list(trajectory.drilling),
        "infos": trajectory.infos,
    }


def save_rollout(path: Path, content: dict[str, Any]) -> None:
    path.parent.mkdir(exist_ok=True)
    write_archive(path, content, compress=True)


def _saved_in(folder: RunFolder) -> list[SavedRollout]:
    found = []
    for path in sorted(folder.rollouts.glob(_FILES)):
        _, update, rank = path.stem.split("-")
        found.append(SavedRollout(path, int(update), int(rank.removeprefix("rank"))))
    return found


def cut_rollouts(folder: RunFolder, update: int) -> None:
    """Sets aside the rollouts of later updates, which a resumed run plays again."""
    for rollout in _saved_in(folder):
        if rollout.update > update:
            rollout.path.replace(folder.aside(rollout.path))


def load_rollouts(run: str | os.PathLike[str]) -> list[SavedRollout]:
    """The rollouts that a run saved, by update and then by rank."""
    folder = RunFolder(run)
    folder.read_about()
    if not (rollouts := _saved_in(folder)):
        raise UsageError(f"{folder.path} holds no rollouts. Train or resume it with --save-rollouts N.")
    return rollouts
