"""Convolutions that compute each distinct patch of a batch once. Most of a game's screen is the same at every step.

Images are held as a table of distinct rows, and a grid that gives each place the number of its row. The first rows
are blocks of pixels. A convolution's window is a small square of the grid, and equal squares give equal results, so
those of the distinct squares make the next table. The sums are a dense convolution's, in another order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view

from ppo_db.compute.engine import Engine
from ppo_db.models.layers import Activation, Convolution, float32, padded
from ppo_db.models.scaling import Scaling
from ppo_db_rollouts.frame_store import FrameStore

BLOCK = 4
"""The side of a block of pixels, which is the first convolution's stride."""
_ROWS_AT_A_TIME = 256
"""Tables are padded to a multiple of this, since oneDNN compiles and keeps a kernel for every new shape."""

Window = tuple[int, int]
"""A convolution's size and stride, in places of the grid."""
_NATURE_WINDOWS: tuple[Window, ...] = ((2, 1), (4, 2), (3, 1))
_SAMPLED_IMAGES = 128
_MOST_DISTINCT = {tf.float32: 0.6, tf.bfloat16: 0.3}
"""With a larger share of distinct windows, finding and gathering them costs more than it saves."""


class Distinct(NamedTuple):
    """The distinct windows of one convolution."""

    windows: tf.Tensor  # [distinct, size²], the rows of the table before it that make each
    grid: tf.Tensor  # [B, H, W], which of them lies at each place of its output


class Strips(NamedTuple):
    """Distinct strips, each one block high and as wide as an image. Only their pixels need sorting into blocks."""

    frames: tf.Tensor  # [distinct, frames per image, BLOCK, W, C]
    rows: tf.Tensor  # [distinct], the row of the grid at which each lies
    grid: tf.Tensor  # [B, H / BLOCK], which of them each image has in each row


class Patches:
    """A batch of images in a form that `ImageEncoder` takes. Encoders that read the same batch share its search."""

    def __init__(self, frames: tf.Tensor, scaling: Scaling) -> None:
        """Takes raw frames that are not yet joined along their channels: uint8 [B, frames per image, H, W, C]."""
        self._stack = stack = frames.shape[1]
        strips = _distinct_strips(padded(scaling.with_context(frames)))
        blocks = _blocks(strips.frames)
        _, _, columns, block_size = blocks.shape

        def by_place(image: tf.Tensor) -> tf.Tensor:
            apart = tf.transpose(tf.reshape(image, (1, *image.shape[:2], stack, -1)), (0, 3, 1, 2, 4))
            return tf.reshape(_blocks(apart), (-1, BLOCK**2 * image.shape[-1]))

        # Equal blocks at different places count as one only if their pixels are scaled alike.
        means, factors = (by_place(padded(statistic)) for statistic in scaling.mean_and_factor())
        scaling_hashes = _hashes(tf.concat([means, factors], axis=1))
        places = tf.reshape(strips.rows[:, None] * columns + np.arange(columns), [-1])
        blocks = tf.reshape(blocks, (-1, block_size))
        numbers, firsts = _numbered(_hashes(blocks) + tf.gather(scaling_hashes, places))
        self._grid = tf.gather(tf.reshape(numbers, (-1, columns)), strips.grid)
        first_places = tf.gather(places, firsts)
        self._table = scaling.scale(
            tf.gather(blocks, firsts), tf.gather(means, first_places), tf.gather(factors, first_places)
        )
        self._found: dict[tuple[Window, ...], Distinct] = {}

    def convolved(
        self, convolutions: Sequence[Convolution], activation: Activation, rows: int, columns: int
    ) -> tf.Tensor:
        """Applies these layers to the scaled and padded images, and returns [B, rows, columns, filters].

        An encoder that does not pad asks for fewer rows or columns. The padding has no part in those.
        """
        first, *others = convolutions
        side = first.kernel.shape[0] // BLOCK
        chain: tuple[Window, ...] = ((side, first.stride // BLOCK),)
        by_pixel = tf.reshape(first.kernel, (side, BLOCK, side, BLOCK, self._stack, -1))
        by_block = tf.transpose(by_pixel, (0, 2, 4, 1, 3, 5))
        table = activation(first.of_patches(_side_by_side(self._table, self._distinct(chain).windows), by_block))
        for convolution in others:
            chain += ((convolution.kernel.shape[0], convolution.stride),)
            patches = _side_by_side(table, self._distinct(chain).windows)
            table = activation(convolution.of_patches(patches, convolution.kernel))
        return _rows(table, self._distinct(chain).grid[:, :rows, :columns])

    def distinct_share(self) -> tf.Tensor:
        """Returns the share of windows that are distinct, averaged over the three convolutions of the Nature CNN."""
        grids = [self._distinct(_NATURE_WINDOWS[:depth]).grid for depth in (1, 2, 3)]
        return sum(float32(tf.reduce_max(grid) + 1) / grid.shape.num_elements() for grid in grids) / len(grids)

    def _distinct(self, chain: tuple[Window, ...]) -> Distinct:
        """Finds the distinct windows of the last convolution in `chain`."""
        if chain not in self._found:
            before = self._distinct(chain[:-1]).grid if len(chain) > 1 else self._grid
            windows = _windows(before, *chain[-1])
            grid, firsts = _numbered(_hashes(windows))
            self._found[chain] = Distinct(tf.gather(tf.reshape(windows, (-1, windows.shape[-1])), firsts), grid)
        return self._found[chain]


class RepeatCheck:
    """Decides whether `Patches` are faster on a rollout. It times nothing, so a resumed run decides the same."""

    def __init__(self, scaling: Scaling, engine: Engine) -> None:
        self._most_distinct = _MOST_DISTINCT[engine.dtype]
        self._distinct_share = engine.compile(lambda frames: Patches(frames, scaling).distinct_share())

    def finds_many(self, store: FrameStore) -> bool:
        stacks = store.index.reshape(-1, store.index.shape[-1])
        if not store.spec.is_image or len(stacks) < _SAMPLED_IMAGES:
            return False
        sample = store.frames[stacks[np.linspace(0, len(stacks) - 1, _SAMPLED_IMAGES).astype(int)]]
        return bool(self._distinct_share(sample) <= self._most_distinct)


def _distinct_strips(frames: tf.Tensor) -> Strips:
    """Finds the distinct strips in order of first appearance, so blocks get the numbers that a full search gives."""
    count, stack, height, width, channels = frames.shape
    rows = height // BLOCK
    parts = tf.reshape(frames, (count, stack, rows, -1))  # A strip has one in each frame.
    part_hashes = tf.transpose(_hashes(parts), (0, 2, 1))
    # Equal strips at different heights stay apart, since they may be scaled differently.
    grid, firsts = _numbered(_hashes(part_hashes) + np.arange(rows), at_a_time=1)
    positions = np.arange(count * stack * rows, dtype=np.int32).reshape(count, stack, rows)
    parts_of_firsts = tf.gather(positions.transpose(0, 2, 1).reshape(-1, stack), firsts)
    return Strips(tf.gather(tf.reshape(parts, (-1, BLOCK, width, channels)), parts_of_firsts), firsts % rows, grid)


def _blocks(frames: tf.Tensor) -> tf.Tensor:
    """Cuts [B, F, H, W, C] into blocks [B, H / 4, W / 4, F · 16 · C]."""
    _, stack, height, width, channels = frames.shape
    rows, columns = height // BLOCK, width // BLOCK
    lines = tf.reshape(frames, (-1, stack, rows, BLOCK, columns, channels, BLOCK))
    if frames.dtype == tf.uint8:  # Four bytes move as quickly as one.
        moved = tf.bitcast(tf.transpose(tf.bitcast(lines, tf.int32), (0, 2, 4, 1, 3, 5)), tf.uint8)
    else:
        moved = tf.transpose(lines, (0, 2, 4, 1, 3, 5, 6))
    return tf.reshape(moved, (-1, rows, columns, stack * BLOCK**2 * channels))


def _windows(grid: tf.Tensor, size: int, stride: int) -> tf.Tensor:
    """Lists the grid's entries in each window of a convolution: [B, H, W] -> [B, H', W', size²]."""
    count, height, width = grid.shape
    places = sliding_window_view(np.arange(height * width, dtype=np.int32).reshape(height, width), (size, size))
    places = places[::stride, ::stride]
    # With the batch last, whole rows are gathered. That is four times as quick as single numbers.
    gathered = tf.gather(tf.transpose(tf.reshape(grid, (count, -1))), places.ravel())
    return tf.reshape(tf.transpose(gathered), (count, *places.shape[:2], -1))


def _hashes(rows: tf.Tensor) -> tf.Tensor:
    """Hashes [..., width] to int64 [...]. Two unequal rows collide in fewer than one batch in a billion."""
    hashes = tf.bitcast(tf.fingerprint(tf.reshape(rows, (-1, rows.shape[-1]))), tf.int64)
    return tf.reshape(hashes, (-1, *rows.shape[1:-1]))


def _numbered(hashes: tf.Tensor, at_a_time: int = _ROWS_AT_A_TIME) -> tuple[tf.Tensor, tf.Tensor]:
    """Numbers the distinct hashes. Returns each element's number, and the flat position of each number's first use.

    The positions are padded to a multiple of `at_a_time`.
    """
    distinct, numbers = tf.unique(tf.reshape(hashes, [-1]))
    count = tf.size(distinct)
    firsts = tf.math.unsorted_segment_min(tf.range(tf.size(numbers)), numbers, count)
    return tf.reshape(numbers, (-1, *hashes.shape[1:])), tf.pad(firsts, [[0, -count % at_a_time]])


def _side_by_side(table: tf.Tensor, windows: tf.Tensor) -> tf.Tensor:
    return tf.reshape(_rows(table, windows), (-1, windows.shape[1] * table.shape[1]))


def _rows(table: tf.Tensor, numbers: tf.Tensor) -> tf.Tensor:
    with tf.compat.v1.get_default_graph().gradient_override_map({"GatherV2": "PpoDbTableRows"}):
        return tf.gather(table, numbers)


@tf.RegisterGradient("PpoDbTableRows")
def _gradient_of_table(gather: tf.Operation, upstream: tf.Tensor) -> tuple[tf.Tensor, None, None]:
    """Sums each row's gradient over its uses in float32, since they may be too many to add up in bfloat16."""
    table, numbers, _ = gather.inputs
    # As complex numbers, the same sums take a third less time.
    pairs = _viewed_as(tf.reshape(float32(upstream), (-1, table.shape[1] // 2, 2)), tf.complex64)
    sums = tf.math.unsorted_segment_sum(pairs, tf.reshape(numbers, [-1]), tf.shape(table)[0])
    return tf.cast(tf.reshape(_viewed_as(sums, tf.float32), (-1, table.shape[1])), table.dtype), None, None


def _viewed_as(numbers: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Views pairs of floats as complex numbers, or the reverse. Unlike `tf.bitcast`, it can be differentiated."""
    with tf.compat.v1.get_default_graph().gradient_override_map({"Bitcast": "PpoDbPairs"}):
        return tf.bitcast(numbers, dtype)


@tf.RegisterGradient("PpoDbPairs")
def _gradient_of_view(view: tf.Operation, upstream: tf.Tensor) -> tf.Tensor:
    return _viewed_as(tf.convert_to_tensor(upstream), view.inputs[0].dtype)
