"""Splits an Atari screen into its scene, which is the background that stays put, and the sprites in front of it."""

import cv2
import numpy as np

from ppo_db_rollouts.play import Memory

SAME_SHADE = 3
"""Two pixels count as equal if their grey levels differ by at most this much."""
OTHER_SCENE = 0.03
"""A screen shows another scene if this share of its pixels differs from the background in all of its frames."""
CUT = 0.35
"""If a frame differs from another in this share of its pixels, the game has cut to another scene between them."""
LARGEST_SPRITE = 72
"""In pixels. A larger patch counts only where it lasts for all frames, so that a flash or a box of noise does not."""
TILE_HEIGHT, TILE_WIDTH, SHADE_WIDTH = 6, 4, 64
SPRITE_BITS = 20
_MOST_VOTES = 20
_GLANCE_STRIDE, _SHORTLIST = 4, 4


def find_scene(memory: Memory, frames: np.ndarray, capacity: int) -> tuple[int, np.ndarray]:
    """Returns the number and the background of the scene of `frames` [frames, height, width], and learns from them.

    A new scene takes the slot of the one that has gone unseen for longest.
    """
    glance = frames[-1, ::_GLANCE_STRIDE, ::_GLANCE_STRIDE].ravel()
    if not memory:
        memory["backgrounds"], memory["votes"] = (np.zeros((capacity, *frames.shape[1:]), np.uint8) for _ in range(2))
        memory["glances"] = np.zeros((capacity, len(glance)), np.uint8)
        memory["numbers"], memory["last_seen"] = (np.zeros(capacity, np.int64) for _ in range(2))
    backgrounds, votes, last_seen = memory["backgrounds"], memory["votes"], memory["last_seen"]

    # A glance at a few pixels of every scene picks those that are worth a full comparison.
    misses = (memory["glances"][: np.count_nonzero(last_seen)] != glance).sum(axis=1)
    shortlist = np.argsort(misses, kind="stable")[:_SHORTLIST].tolist()
    slot = next((slot for slot in shortlist if _shows(frames, backgrounds[slot])), None)
    if slot is None:
        slot = int(last_seen.argmin())
        memory["numbers"][slot], votes[slot] = memory["numbers"].max() + 1, 0
        for frame in frames[:-1]:
            if _differing(frame, frames[-1]).mean() < CUT:
                _vote(backgrounds[slot], votes[slot], frame)
    _vote(backgrounds[slot], votes[slot], frames[-1])
    memory["glances"][slot] = backgrounds[slot, ::_GLANCE_STRIDE, ::_GLANCE_STRIDE].ravel()
    last_seen[slot] = last_seen.max() + 1
    return int(memory["numbers"][slot]), backgrounds[slot]


def find_sprites(frames: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Returns a positive number for each sprite of the newest frame. It stands for its tile and its brightest shade."""
    differing = _differing(frames, background)
    _, labels, shapes, _ = cv2.connectedComponentsWithStats(differing[-1].view(np.uint8))
    is_small = shapes[:, cv2.CC_STAT_AREA] <= LARGEST_SPRITE
    shown = differing[-1] & (is_small.take(labels) | differing.all(axis=0))
    count, labels, _, centres = cv2.connectedComponentsWithStats(shown.view(np.uint8))
    brightest = np.zeros(count, np.uint8)
    np.maximum.at(brightest, labels[shown], frames[-1][shown])
    columns, rows = (centres[1:] // (TILE_WIDTH, TILE_HEIGHT)).astype(np.int64).T  # Label 0 is the background.
    return np.unique(1 + (rows << 12 | columns << 4 | brightest[1:] // SHADE_WIDTH))


def _shows(frames: np.ndarray, background: np.ndarray) -> bool:
    differing = _differing(frames, background)
    return differing.all(axis=0).mean() < OTHER_SCENE and differing[-1].mean() < CUT


def _differing(frames: np.ndarray, background: np.ndarray) -> np.ndarray:
    return np.maximum(frames, background) - np.minimum(frames, background) > SAME_SHADE


def _vote(background: np.ndarray, votes: np.ndarray, frame: np.ndarray) -> None:
    """Keeps each pixel's most common shade, by the majority vote of Boyer and Moore."""
    np.copyto(background, frame, where=votes == 0)
    agrees = background == frame
    votes += agrees & (votes < _MOST_VOTES)
    votes -= ~agrees
