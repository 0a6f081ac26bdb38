"""Finds the pixels that move a bonus, by covering one patch of a transition at a time with the empty background."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ppo_db.audit.draws import CleanEpisode, with_noise
from ppo_db.compute.seeds import generator
from ppo_db_envs.atari.env import FRAME_STACK
from ppo_db_envs.atari.frames import FRAME_SIZE
from ppo_db_envs.atari.options import AtariOptions

EXAMPLES, PATCH = 4, 6
_FRAMES_OF_A_BACKGROUND = 25

Score = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Computes the bonus from a batch of observations, actions and next observations."""


class Saliency(NamedTuple):
    frames: np.ndarray  # [FRAME_STACK + 1, 84, 84], those of one noisy transition
    changes: np.ndarray  # [84 / PATCH, 84 / PATCH], how far the bonus moves when each patch is covered


def saliencies(
    score: Score, options: AtariOptions, episodes: Sequence[CleanEpisode], noise: str, seed: int
) -> list[Saliency]:
    """Takes the middle step of each of the first episodes."""
    rng, results = generator(seed, "audit picture"), []
    clean, noisy = with_noise(options, None), with_noise(options, noise)
    for episode in episodes[:EXAMPLES]:
        step = len(episode.actions) // 2
        times = np.maximum(np.arange(step + 1 - FRAME_STACK, step + 2), 0)
        frames = np.array([noisy.frame(screen, rng) for screen in episode.screens[times]])
        spread = np.linspace(0, len(episode.actions), _FRAMES_OF_A_BACKGROUND).astype(int)
        background = np.median([clean.frame(screen, rng) for screen in episode.screens[spread]], axis=0)
        results.append(Saliency(frames, changes_by_patch(score, frames, episode.actions[step], background)))
    return results


def changes_by_patch(score: Score, frames: np.ndarray, action: int, background: np.ndarray) -> np.ndarray:
    spans = [slice(first, first + PATCH) for first in range(0, FRAME_SIZE, PATCH)]
    copies = np.repeat(np.moveaxis(frames, 0, -1)[None], len(spans) ** 2 + 1, axis=0)
    for copy, (rows, columns) in zip(copies[1:], itertools.product(spans, spans), strict=True):
        copy[rows, columns] = background[rows, columns, None]
    scores = score(copies[..., :-1], np.full(len(copies), action), copies[..., 1:])
    return np.abs(scores[1:] - scores[0]).reshape(len(spans), len(spans))
