"""Novelty within an episode: the parts from which episodic bonuses are built.

Each takes the memory of one episode and the keys of one stretch of L steps, and brings the memory up to date.
"""

from typing import NamedTuple

import numpy as np

from ppo_db_rollouts.play import Memory


class Recalled(NamedTuple):
    keys: np.ndarray  # [M, ...], the episode's, oldest first
    earlier: np.ndarray  # [L, M], true where a key came before that step's own, and is not yet forgotten


def recall(memory: Memory, name: str, first: np.ndarray, reached: np.ndarray, capacity: int) -> Recalled:
    """The keys with which each of `reached` [L, ...] may be compared: the `capacity` latest before it.

    `first` holds the key of the stretch's first observation, [1, ...], or nothing, [0, ...]. It counts only
    at the episode's start, since a later stretch has already reached it.
    """
    remembered = memory.get(name, first)
    keys = np.concatenate([remembered, reached])
    memory[name] = keys[-capacity:].copy()
    age = (len(remembered) + np.arange(len(reached)))[:, None] - np.arange(len(keys))
    return Recalled(keys, (age > 0) & (age <= capacity))


def squared_distances(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """[A, D], [B, D] -> [A, B], in the precision of the inputs."""
    distances = these @ those.T
    distances *= -2
    distances += np.square(these).sum(axis=1)[:, None]
    distances += np.square(those).sum(axis=1)
    return distances.clip(0, np.inf, out=distances)


def earlier_distances(reached: np.ndarray, recalled: Recalled) -> np.ndarray:
    """Squared distances [L, M] from each step's key to the earlier ones, and infinity to all others."""
    distances = squared_distances(reached.astype(np.float64), recalled.keys.astype(np.float64))
    return np.where(recalled.earlier, distances, np.inf)


def episodic_counts(memory: Memory, first: np.ndarray, reached: np.ndarray, capacity: int) -> np.ndarray:
    """How often the episode has come to each of the integer keys `reached` [L], this visit included."""
    keys, earlier = recall(memory, "visited", first, reached, capacity)
    return 1 + ((reached[:, None] == keys) & earlier).sum(axis=1)


def elliptical_novelty(memory: Memory, keys: np.ndarray, ridge: float) -> np.ndarray:
    """φᵀC⁻¹φ for each of `keys` [L, D], where C is ridge·I plus φφᵀ of all earlier keys (Henaff et al., 2022).

    One Cholesky factorisation gives the same as L Sherman-Morrison updates of C⁻¹, which is the memory.
    """
    keys = keys.astype(np.float64)
    inverse = memory["inverse"] if "inverse" in memory else np.eye(keys.shape[1]) / ridge
    projected = keys @ inverse
    factor = np.linalg.cholesky(np.eye(len(keys)) + projected @ keys.T)
    whitened = np.linalg.solve(factor, projected)
    memory["inverse"] = inverse - whitened.T @ whitened
    return np.maximum(np.square(factor.diagonal()) - 1, 0)
