"""Convolutions on distinct patches, against dense ones."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import ppo_db
from ppo_db.compute.engine import Engine, differentiate
from ppo_db.models.encoders import EncoderStyle, ImageEncoder
from ppo_db.models.layers import Layers
from ppo_db.models.patches import Patches, RepeatCheck
from ppo_db.models.scaling import Scaling
from ppo_db_envs import AtariEnv, AtariOptions, InProcessVecEnv
from ppo_db_rollouts import Moments, Rollout
from ppo_db_rollouts.actor import UniformActor
from tests.support import assert_same_run, relative_error, rewound


def sprites(rng, count, stack, shape):
    """[count, stack, *shape]: one background, with a few pixels of each frame changed."""
    frames = np.tile(rng.integers(2, size=shape, dtype=np.uint8) * 200, (count, stack, 1, 1, 1))
    frames[:, :, : shape[0] // 2] = 0
    frames.ravel()[rng.integers(frames.size, size=3 * count)] = rng.integers(256, size=3 * count)
    return frames


@pytest.mark.parametrize(
    ("stack", "shape", "last_kernel", "limit", "pads"),
    [
        (4, (84, 84, 1), 3, None, False),
        (4, (84, 84, 1), 4, 1.5, False),
        (1, (47, 38, 3), 3, 10.0, False),
        (1, (47, 38, 3), 3, 10.0, True),
    ],
)
def test_features_and_gradients_are_those_of_dense_convolutions(stack, shape, last_kernel, limit, pads):
    rng = np.random.default_rng(0)
    frames = sprites(rng, 6, stack, shape)
    images = np.concatenate(frames.swapaxes(0, 1), axis=-1)
    style = EncoderStyle(convolutions=((32, 8, 4), (64, 4, 2), (64, last_kernel, 1)))
    encoder = ImageEncoder(Layers(rng), images.shape[1:], 8, style, pads)
    weights = encoder.trainable_weights()
    for weight in weights:
        weight.assign_add(np.float32(0.02 * rng.standard_normal(weight.shape)))
    # Equal blocks are scaled alike at the top left, and differ in mean or in variance elsewhere.
    mean, variance = rng.uniform(0, 99, images.shape[1:]), rng.uniform(99, 9999, images.shape[1:])
    mean[:, :16], variance[:12] = 7, 2500
    scaling = Scaling(images.shape[1:], limit)
    scaling.assign(Moments(mean, variance, 1.0))

    def through(inputs):
        features = encoder(inputs())
        gradients, _ = differentiate(lambda: (tf.reduce_sum(tf.sin(features)), None), weights)
        second, _ = differentiate(lambda: (sum(map(tf.nn.l2_loss, gradients)), None), weights)  # As look_ahead needs.
        return [features, *gradients, *second]

    graph = tf.function(through, autograph=False)
    dense, ours = graph(lambda: scaling(images)), graph(lambda: Patches(tf.constant(frames), scaling))
    assert max(map(relative_error, ours, dense)) < 1e-5


def test_a_blank_batch_has_one_patch_in_each_layer():
    patches = Patches(tf.zeros((2, 4, 84, 84, 1), tf.uint8), Scaling((84, 84, 4)))
    assert float(patches.distinct_share()) == pytest.approx((1 / 800 + 1 / 162 + 1 / 98) / 3)


@pytest.mark.parametrize(
    ("noise", "chosen"), [({}, True), ({"box_noise": True}, False), ({"pixel_noise": True}, False)]
)
def test_they_are_chosen_for_a_clean_game_and_not_for_a_noisy_one(noise, chosen):
    with InProcessVecEnv(functools.partial(AtariEnv, "Breakout", AtariOptions(**noise)), 1) as envs:
        envs.reset([0])
        store = Rollout(envs, UniformActor(envs.spec.action), 128).collect(np.random.default_rng(0)).store
    assert RepeatCheck(Scaling((84, 84, 4)), Engine()).finds_many(store) == chosen


def test_a_run_that_skips_repeats_resumes_exactly(tmp_path, monkeypatch):
    choices, finds_many = [], RepeatCheck.finds_many

    def noted(*arguments):
        choices.append(finds_many(*arguments))
        return choices[-1]

    monkeypatch.setattr(RepeatCheck, "finds_many", noted)
    sizes = {"envs_per_process": 2, "nsteps_per_seg": 64, "nepochs": 1, "nminibatches": 2, "max_episode_steps": 50}
    ppo_db.train(tmp_path / "whole", preset="ppo-atari", **sizes, workers=0, num_timesteps=256, checkpoint_every=1)
    ppo_db.train(rewound(tmp_path / "whole", tmp_path / "broken"), resume=True)
    assert choices == [True] * 3
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
