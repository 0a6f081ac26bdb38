"""The transitions that have been scored, and wait for the next update."""

import math
from typing import Any

import numpy as np

from ppo_db.standalone_bonus.arrays import Batch


class Backlog:
    """Stores each transition as a row of its own, so that a step may leave out some envs."""

    def __init__(self, num_envs: int) -> None:
        self._num_envs = num_envs
        self._chunks: list[dict[str, Any]] = []
        self.steps = 0
        """The number of steps of the vector env that the backlog covers."""

    def __bool__(self) -> bool:
        return bool(self._chunks)

    def add(self, batch: Batch, envs: np.ndarray, first_step: int, notes: dict[str, np.ndarray]) -> None:
        """Adds the steps of `envs`, from the backlog's step `first_step` on. `notes` have a row per transition."""
        pairs = np.stack([batch.observations, batch.next_observations], axis=2)
        times = first_step + np.arange(batch.ends.shape[1])
        self._chunks.append(
            {
                "pairs": pairs.reshape(-1, *pairs.shape[2:]),
                "actions": batch.actions.reshape(-1, *batch.actions.shape[2:]),
                "places": (times * self._num_envs + envs[:, None]).ravel(),
                "notes": notes,
            }
        )

    def rows(self, multiple_of: int) -> dict[str, Any]:
        """Returns observation `pairs` [B, 2, ...], `actions`, `notes`, and `places` in a flat [steps, envs] array.

        Some rows are repeated, to replace skipped steps and to reach a multiple of `multiple_of`. B is then the same
        at every update, so that no graph is traced again.
        """
        count = math.ceil(self.steps * self._num_envs / multiple_of) * multiple_of

        def joined(arrays: list[np.ndarray]) -> np.ndarray:
            return np.resize(np.concatenate(arrays), (count, *arrays[0].shape[1:]))

        chunks = self._chunks
        notes = {name: joined([chunk["notes"][name] for chunk in chunks]) for name in chunks[0]["notes"]}
        rows = {name: joined([chunk[name] for chunk in chunks]) for name in ("pairs", "actions", "places")}
        return rows | {"notes": notes}

    def get_state(self) -> dict[str, Any]:
        return {"steps": self.steps, "chunks": list(self._chunks)}

    def set_state(self, state: dict[str, Any]) -> None:
        self.steps, self._chunks = state["steps"], list(state["chunks"])
