import numpy as np
import pytest
import tensorflow as tf

import ppo_db
from ppo_db.config.environment import env_spec
from ppo_db.models.layers import Layers
from ppo_db.models.sparse_features import skipping_zeros


@pytest.mark.parametrize(
    ("count", "width", "zeros"), [(1, 3136, 0.5), (4, 449, 0.9), (16, 1000, 0), (3, 900, 1), (2, 64, 0.5)]
)
def test_it_is_the_layers_product(count, width, zeros):
    rng = np.random.default_rng(width)
    layer = Layers(rng).dense(width, 24)
    layer.bias.assign(rng.normal(size=24))
    features = np.float32(rng.normal(size=(count, width)) * (rng.random((count, width)) >= zeros))
    features[:, 448:896] = 0  # A whole piece, where there are several.
    expected = np.float64(features) @ layer.kernel.numpy() + layer.bias.numpy()
    np.testing.assert_allclose(tf.function(skipping_zeros)(layer, features), expected, atol=1e-5)


def agent_and_images(count, **settings):
    config = ppo_db.configure(preset="ppo-atari", **settings)
    images = np.random.default_rng(0).integers(256, size=(count, 84, 84, 4), dtype=np.uint8)
    return ppo_db.Agent(config, env_spec(config)), images


@pytest.mark.parametrize("settings", [{}, {"network": "rnd", "recurrent": True, "shuffle": "segments"}])
def test_acting_agrees_with_the_network_that_is_trained(settings):
    agent, images = agent_and_images(4, **settings)
    decision = agent.act(images, np.random.default_rng(1))
    distribution, values, _ = agent.policy(agent.policy_inputs(images), np.zeros_like(decision.memory))
    np.testing.assert_allclose(decision.values, values, atol=1e-5)
    np.testing.assert_allclose(decision.log_probs, distribution.log_prob(decision.actions), atol=1e-5)


@pytest.mark.parametrize(
    ("count", "settings", "reads_them"), [(4, {}, False), (4, {"skip_repeats": False}, True), (17, {}, True)]
)
def test_only_a_few_images_of_a_new_run_leave_unused_weights_unread(count, settings, reads_them):
    agent, images = agent_and_images(count, **settings)
    encoder = agent.policy.encoder
    encoder.conv3.bias.assign(np.full(64, -1e6))  # No feature passes its ReLU.
    encoder.dense.kernel.assign(np.full(encoder.dense.kernel.shape, np.nan))
    encoder.dense.bias.assign(np.ones(512))
    unread = agent.policy.value(tf.ones((count, 512)))
    assert np.allclose(agent.act(images).values, unread, atol=1e-5) != reads_them
