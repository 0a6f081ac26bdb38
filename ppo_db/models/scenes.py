"""`--input_scaling scenes`: shows the policy what differs from the background of the room that it is in.

Raw pixels are mostly walls and floors, and next to those a dim laser gate is too faint to be learned.
"""

import numpy as np
import tensorflow as tf

from ppo_db.models.layers import float32
from ppo_db.models.scaling import Scaling
from ppo_db_envs.spec import ObservationSpec

MOST_SCENES = 32
SAME_SCENE = 3.0
"""Two frames show one scene if their pixels differ by less than this on average."""
GREYS_PER_UNIT, LIMIT = 8.0, 3.0
"""Differences from the background are scaled and clipped by these, so that dim sprites stand out as bright ones do."""
TINT = 1 / 400
"""The weight with which the background stays in the picture, so that the policy can tell rooms apart."""
_STRIDE = 3
_MOST_FRAMES = 1000


def backgrounds_of(frames: np.ndarray) -> np.ndarray:
    """Groups frames [N, H, W, C] into at most MOST_SCENES scenes, and returns the median picture of each."""
    frames = frames[:: -(-len(frames) // _MOST_FRAMES)]
    pixels = frames.reshape(len(frames), -1).astype(np.int16)
    distances = [np.abs(pixels - pixels[0]).mean(axis=1)]
    while len(distances) < MOST_SCENES and (to_nearest := np.min(distances, axis=0)).max() >= SAME_SCENE:
        distances.append(np.abs(pixels - pixels[to_nearest.argmax()]).mean(axis=1))
    scenes = np.argmin(distances, axis=0)
    return np.array([np.median(frames[scenes == scene], axis=0) for scene in range(len(distances))], np.uint8)


class SceneScaling(Scaling):
    """Subtracts the background that is nearest to an observation's newest frame."""

    def __init__(self, spec: ObservationSpec) -> None:
        super().__init__(spec.shape)
        self._stack, self._channels = spec.frame_stack, spec.frame.shape[-1]
        self.backgrounds = tf.Variable(np.zeros((MOST_SCENES, *spec.shape), np.uint8), trainable=False)

    def fit(self, frames: np.ndarray) -> None:
        backgrounds = np.tile(backgrounds_of(frames), self._stack)
        self.backgrounds.assign(np.resize(backgrounds, self.backgrounds.shape))  # Copies fill the spare places.
        self.fix(backgrounds.mean(axis=0), GREYS_PER_UNIT)

    def extend(self, frames: np.ndarray) -> None:
        """Adds the scenes that it lacks, as far as there is room. The known ones are scaled as before."""
        known = list(np.unique(self.backgrounds.numpy(), axis=0))
        for background in np.tile(backgrounds_of(frames), self._stack):
            if np.abs(np.array(known, np.int16) - background).mean(axis=(1, 2, 3)).min() >= SAME_SCENE:
                known.append(background)
        self.backgrounds.assign(np.resize(known, self.backgrounds.shape))

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        backgrounds = tf.gather(self.backgrounds, self._scenes(inputs[..., ::_STRIDE, ::_STRIDE, -1]))
        return _contrast(float32(inputs), float32(backgrounds), *self.mean_and_factor())

    def of_newest_frame(self, frames: tf.Tensor) -> tf.Tensor:
        return self(frames)[..., -self._channels :]

    def with_context(self, frames: tf.Tensor) -> tf.Tensor:
        scenes = self._scenes(frames[:, -1, ::_STRIDE, ::_STRIDE, -1])
        return tf.concat([frames, tf.gather(self.backgrounds[:, None, ..., : self._channels], scenes)], axis=1)

    def scale(self, inputs: tf.Tensor, mean: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
        pixels, background = tf.split(float32(inputs), [mean.shape[-1], -1], axis=-1)
        return _contrast(pixels, tf.concat([background] * self._stack, axis=-1), mean, factor)

    def _scenes(self, samples: tf.Tensor) -> tf.Tensor:
        """Takes a sample of each frame's pixels, and finds the background with the least squared difference."""
        known = tf.reshape(float32(self.backgrounds[:, ::_STRIDE, ::_STRIDE, -1]), (MOST_SCENES, -1))
        products = tf.matmul(tf.reshape(float32(samples), (-1, known.shape[1])), known, transpose_b=True)
        return tf.argmax(2 * products - tf.reduce_sum(tf.square(known), axis=1), axis=1)


def _contrast(pixels: tf.Tensor, background: tf.Tensor, mean: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value((pixels - background) * factor, -LIMIT, LIMIT) + (background - mean) * TINT
