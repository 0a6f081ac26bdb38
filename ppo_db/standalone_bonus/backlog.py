"""The transitions that have been scored, and wait for the next update."""

import math
from typing import Any

import numpy as np

from ppo_db.standalone_bonus.arrays import Batch


class Backlog:
    """Each transition is a row of its own, so that a step may lack some envs."""

    def __init__(self, num_envs: int) -> None:
        self._num_envs = num_envs
        self._chunks: list[dict[str, Any]] = []
        self.steps = 0
        """Of the vector env."""

    def __bool__(self) -> bool:
        return bool(self._chunks)

    def add(self, batch: Batch, envs: np.ndarray, first_step: int, notes: dict[str, np.ndarray]) -> None:
        """`batch` holds these `envs`, from `first_step` of the backlog on. `notes` have a row per transition."""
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
        """`pairs` of observations [B, 2, ...], `actions`, `notes`, and each row's place in a flat [steps, envs] array.

        Some rows come twice, in place of skipped steps and to reach a multiple. B thus stays the same from update to
        update, which saves tracing the graphs anew.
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
