"""Splits an Atari screen into its scene, which is the background that stays put, and the sprites in front of it."""

from typing import NamedTuple

import cv2
import numpy as np

from ppo_db_rollouts.play import Memory

SAME_SHADE = 3
"""Two pixels count as equal if their grey levels differ by at most this much."""
OTHER_SCENE, OTHER_SHAPE = 0.03, 32
"""A screen shows another scene if this share of its pixels stands still, and differs by more than this many levels."""
OTHER_TINT = 0.045
"""The same for smaller differences. They count only where the background is certain, which lava's is not."""
CUT = 0.35
"""If a frame differs from another in this share of its pixels, the game has cut to another scene between them."""
LARGEST_SPRITE = 64
"""In pixels. A larger patch counts only where it lasts for all frames, so that a flash or a box of noise does not."""
TILE_HEIGHT, TILE_WIDTH, SHADE_WIDTH = 6, 6, 96
BLOCK_HEIGHT, BLOCK_WIDTH = 3, 5  # In tiles
SPRITE_BITS, PAIR_MASK = 24, 0xFF0000
FEWEST_VOTES = 3
"""Where the background has fewer votes, it is in doubt, and no sprite is looked for."""
_MOST_VOTES, _STILL_FRAMES = 20, 3
_GLANCE_STRIDE, _SHORTLIST = 4, 4


class Scene(NamedTuple):
    number: int  # Scenes are numbered from 1, in the order in which they were first seen.
    background: np.ndarray
    votes: np.ndarray  # For each pixel, by how many sightings its shade is ahead of all others


def find_scene(memory: Memory, frames: np.ndarray, capacity: int) -> Scene:
    """Returns the scene of `frames` [frames, height, width], and learns from them.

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
    slot = _matching_slot(frames, memory, np.argsort(misses, kind="stable")[:_SHORTLIST])
    if slot is None:
        slot = int(last_seen.argmin())
        memory["numbers"][slot], votes[slot] = memory["numbers"].max() + 1, 0
        for frame in frames[:-1]:
            if _differing(frame, frames[-1]).mean() < CUT:
                _vote(backgrounds[slot], votes[slot], frame)
    _vote(backgrounds[slot], votes[slot], frames[-1])
    memory["glances"][slot] = backgrounds[slot, ::_GLANCE_STRIDE, ::_GLANCE_STRIDE].ravel()
    last_seen[slot] = last_seen.max() + 1
    return Scene(int(memory["numbers"][slot]), backgrounds[slot], votes[slot])


def find_sprites(frames: np.ndarray, scene: Scene) -> np.ndarray:
    """Returns a positive number for each sprite of the newest frame. It stands for its tile and its brightest shade."""
    differing = _differing(frames, scene.background)
    _, labels, shapes, _ = cv2.connectedComponentsWithStats(differing[-1].view(np.uint8))
    is_small = shapes[:, cv2.CC_STAT_AREA] <= LARGEST_SPRITE
    near_large = cv2.dilate((differing[-1] & ~is_small.take(labels)).view(np.uint8), np.ones((5, 5), np.uint8))
    is_small[labels[near_large.view(bool)]] = False  # Such specks are the ragged edge of a large patch.
    lasting = differing.all(axis=0) & ~_differing(frames[-2], frames[-1])
    solid = cv2.morphologyEx(lasting.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)).view(bool)
    shown = differing[-1] & (is_small.take(labels) | solid) & (scene.votes >= FEWEST_VOTES)
    count, labels, _, centres = cv2.connectedComponentsWithStats(shown.view(np.uint8))
    brightest = np.zeros(count, np.uint8)
    np.maximum.at(brightest, labels[shown], frames[-1][shown])
    columns, rows = (centres[1:] // (TILE_WIDTH, TILE_HEIGHT)).astype(np.int64).T  # Label 0 is the background.
    return np.unique(1 + (rows << 12 | columns << 4 | brightest[1:] // SHADE_WIDTH))


def pairs_of(sprites: np.ndarray) -> np.ndarray:
    """Returns a number for each sprite together with each other block that holds a sprite. It has `PAIR_MASK` bits."""
    rows, columns = (sprites - 1) >> 12, (sprites - 1) >> 4 & 255
    blocks = 1 + (rows // BLOCK_HEIGHT << 4 | columns // BLOCK_WIDTH)
    others = np.unique(blocks)
    return (sprites[:, None] | others << 16)[blocks[:, None] != others]


def _matching_slot(frames: np.ndarray, memory: Memory, shortlist: np.ndarray) -> int | None:
    """Only what stands still speaks for another scene. Noise, sprites and flickering lava do not."""
    gaps, votes = _gaps(frames[-1], memory["backgrounds"][shortlist]), memory["votes"][shortlist]
    is_still = ~_differing(frames[-_STILL_FRAMES:], frames[-1]).any(axis=0)
    is_certain = 2 * votes > votes.max(axis=(1, 2), keepdims=True)
    reshaped, tinted = gaps > OTHER_SHAPE, (gaps > SAME_SHADE) & is_certain
    fits = (_share(reshaped & is_still) < OTHER_SCENE) & (_share(tinted & is_still) < OTHER_TINT)
    fits &= _share(gaps > SAME_SHADE) < CUT
    if not fits.any():
        return None
    # Of scenes that fit about equally well, the oldest takes over.
    misses = _share(reshaped | tinted)
    closest = shortlist[fits & (misses < misses[fits].min() + OTHER_SCENE)]
    return int(closest[memory["numbers"][closest].argmin()])


def _share(masks: np.ndarray) -> np.ndarray:
    return np.array([np.count_nonzero(mask) / mask.size for mask in masks])


def _gaps(frames: np.ndarray, background: np.ndarray) -> np.ndarray:
    return np.maximum(frames, background) - np.minimum(frames, background)


def _differing(frames: np.ndarray, background: np.ndarray) -> np.ndarray:
    return _gaps(frames, background) > SAME_SHADE


def _vote(background: np.ndarray, votes: np.ndarray, frame: np.ndarray) -> None:
    """Keeps each pixel's most common shade, by the majority vote of Boyer and Moore."""
    np.copyto(background, frame, where=votes == 0)
    agrees = background == frame
    votes += agrees & (votes < _MOST_VOTES)
    votes -= ~agrees
