"""Linear probes, which measure what a bonus's latent holds: the player's position, or the noise."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from ppo_db.audit.draws import CleanEpisode, Scores
from ppo_db.compute.seeds import generator
from ppo_db_rollouts.frame_store import FrameStore

PROBES = ("position_clean", "position_noisy", "noise")
MOST_DRAWS = 4
"""The probes keep every latent in memory, so they use only this many draws of the noise."""
_FOLDS = 5
_RIDGES = (0.01, 0.1, 1.0, 10.0, 100.0)  # A wide latent needs a large ridge, or the probe overfits.
_NOISE_GRID = 8, 10  # Columns and rows. They are about those in which boxes of noise fall.


def held_out_r2(inputs: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> float | None:
    """Returns the share of the labels' variance that ridge regression explains, in episodes that it was not fitted on.

    Each episode has inputs [rows, D] and labels [rows, K]. The best of several ridges counts. The result is None if the
    labels never vary.
    """
    folds = np.concatenate([np.full(len(rows), number % _FOLDS) for number, rows in enumerate(inputs)])
    x, y = np.concatenate(inputs), np.concatenate(labels).astype(np.float64)
    # The spread is that of all episodes, since a dimension may be almost constant in all but one.
    x = x / (x.std(axis=0) + 1e-8)
    errors, baseline = np.zeros(len(_RIDGES)), 0.0
    for fold in np.unique(folds):
        fitted, held_out = folds != fold, folds == fold
        given, wanted = x - x[fitted].mean(axis=0), y - y[fitted].mean(axis=0)
        known = given[fitted]
        gram, moments = known.T @ known / len(known), known.T @ wanted[fitted] / len(known)
        for number, ridge in enumerate(_RIDGES):
            weights = np.linalg.solve(gram + ridge * np.eye(len(gram)), moments)
            errors[number] += np.square(wanted[held_out] - given[held_out] @ weights).sum()
        baseline += np.square(wanted[held_out]).sum()
    return float(1 - errors.min() / baseline) if baseline else None


def probe(
    latents: Sequence[Scores], brightness: Sequence[Scores], episodes: Sequence[CleanEpisode], seed: int
) -> dict[str, Any]:
    """Returns each probe's R², and that of its control, whose labels are shuffled.

    `latents` and `brightness`, which `brightness_by_cell` gives, must come from the same draws of the noise.
    """
    clean, noisy = [one.clean for one in latents], [np.concatenate(one.noisy) for one in latents]
    positions, draws = [episode.positions for episode in episodes], len(latents[0].noisy)
    tasks = {
        "position_clean": (clean, positions),
        "position_noisy": (noisy, [np.tile(own, (draws, 1)) for own in positions]),
        # What all draws of a step share is the game's picture, so only the rest is noise.
        "noise": (noisy, [np.concatenate(one.noisy - one.noisy.mean(axis=0)) for one in brightness]),
    }
    results = {}
    for name, (inputs, labels) in tasks.items():
        mixed = generator(seed, "shuffled labels").permutation(np.concatenate(labels))
        shuffled = np.split(mixed, np.cumsum([len(rows) for rows in labels])[:-1])
        # A label of the noise holds a little of the other draws, which no latent can know.
        most = 1 - 1 / draws if name == "noise" else 1
        found = {"r2": held_out_r2(inputs, labels), "shuffled": held_out_r2(inputs, shuffled)}
        results[name] = {kind: r2 and r2 / most for kind, r2 in found.items()}
    return results


def brightness_by_cell(store: FrameStore) -> np.ndarray:
    """Describes the newest frame of the observation before each step, as [1, T, cells]."""
    frames = store.frames[store.index[0, :-1, -1]].astype(np.float32)
    return np.array([[cv2.resize(frame, _NOISE_GRID, interpolation=cv2.INTER_AREA).ravel() for frame in frames]])
