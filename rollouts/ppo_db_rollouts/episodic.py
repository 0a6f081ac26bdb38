"""Building blocks of episodic bonuses, which measure novelty within one episode.

They take an episode's memory and the keys of its next L steps, and update the memory. A key is whatever a bonus
compares observations by, such as an embedding or a hash.
"""

from typing import NamedTuple

import numpy as np

from ppo_db_rollouts.play import Memory


class Recalled(NamedTuple):
    keys: np.ndarray  # [M, ...], the episode's keys, oldest first
    earlier: np.ndarray  # [L, M], true where a key came before that step's own, and is not yet forgotten


def recall(memory: Memory, name: str, first: np.ndarray, reached: np.ndarray, capacity: int) -> Recalled:
    """Adds the keys `reached` [L, ...] to the memory. Each may be compared with the `capacity` keys before it.

    `first` holds the key of the observation before these steps, [1, ...], or nothing, [0, ...]. It is used only at the
    episode's start, since afterwards the memory already holds it.
    """
    remembered = memory.get(name, first)
    keys = np.concatenate([remembered, reached])
    memory[name] = keys[-capacity:].copy()
    age = (len(remembered) + np.arange(len(reached)))[:, None] - np.arange(len(keys))
    return Recalled(keys, (age > 0) & (age <= capacity))


def squared_distances(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Returns the squared distances [A, B] between rows [A, D] and [B, D], in the precision of the inputs."""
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
    """Counts how often the episode has visited each of the integer keys `reached` [L], this visit included."""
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
