"""A new run's CNNs see every pixel of an image. Weights that were trained without padding go on without it."""

import dataclasses
import functools

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from gymnasium import spaces

import ppo_db
from ppo_db.cli.main import main
from ppo_db.config.environment import env_spec
from ppo_db.models.layers import Layers
from ppo_db.storage.model import SavedModel
from tests.toys import AnySpaces

TINY = {"envs_per_process": 2, "nsteps_per_seg": 2, "nepochs": 1, "nminibatches": 1, "workers": 0, "eager": True}


def env_of(observations):
    return functools.partial(AnySpaces, observations, spaces.Discrete(2))


def screen(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def unseen_numbers(network, shape):
    """Counts the numbers of an observation on which the network's output does not depend."""
    observations = tf.constant(np.random.default_rng(0).random((4, *shape), np.float32))
    with tf.GradientTape() as tape:
        tape.watch(observations)
        output = tf.reduce_sum(tf.sin(network(observations)))
    return int((tape.gradient(output, observations).numpy() == 0).all(axis=0).sum())


@pytest.mark.parametrize(
    ("observations", "settings"),
    [
        (screen(40, 40, 1), {}),
        (screen(64, 64, 3), {"network": "cnn"}),
        (screen(51, 45, 1), {"network": "rnd"}),
        (screen(3, 43, 64), {"algo": "dqn"}),
        (spaces.Dict(eye=screen(40, 44, 1), depth=spaces.Box(0, 1, (2, 37, 42)), goal=spaces.Discrete(3)), {}),
    ],
)
def test_the_policy_and_a_bonuss_encoder_see_every_pixel(observations, settings):
    config = ppo_db.configure(env=env_of(observations), **settings)
    agent = ppo_db.Agent(config, env_spec(config, env_of(observations)))
    spec = agent.spec.observation
    assert unseen_numbers(lambda seen: agent.policy(seen).distribution.parameters, spec.shape) == 0
    assert unseen_numbers(ppo_db.make_encoder(Layers(np.random.default_rng(0)), spec, 8), spec.shape) == 0


def test_one_frame_of_a_stack_is_padded_as_the_stack_is():
    config = ppo_db.configure(env=env_of(screen(40, 40, 4)))
    stack = env_spec(config, env_of(screen(40, 40, 4))).observation
    frame = dataclasses.replace(stack, frame_stack=4).frame
    assert unseen_numbers(ppo_db.make_encoder(Layers(np.random.default_rng(0)), frame, 8), (40, 40, 1)) == 0


def test_images_of_84_pixels_are_not_padded():
    assert not ppo_db.configure(env="Breakout").pad_images
    assert not ppo_db.configure(env=env_of(screen(84, 84, 3))).pad_images


def test_a_model_without_padding_and_its_child_go_on_without(tmp_path):
    settings = TINY | {"env": env_of(screen(40, 40, 1)), "num_timesteps": 4}
    parent = ppo_db.train(tmp_path / "parent", **settings, pad_images=False)
    child = ppo_db.train(tmp_path / "child", **settings, init_from=parent.folder)
    for policy in (ppo_db.load_agent(parent).policy, ppo_db.load_agent(child).policy):
        assert unseen_numbers(policy.encoder, (40, 40, 1)) == 40 * 40 - 36 * 36
    with pytest.raises(ppo_db.UsageError, match="pad_images: False there, True here"):
        ppo_db.train(tmp_path / "refused", **settings, init_from=parent.folder, pad_images=True)


def test_a_bonus_that_was_saved_without_padding_names_the_setting_that_loads_it(tmp_path):
    env = env_of(screen(40, 40, 1))
    ppo_db.make_bonus("re3", env, 1, pad_images=False).save(tmp_path / "bonus.npz")
    with pytest.raises(ppo_db.UsageError, match="saved with pad_images False, not True"):
        ppo_db.make_bonus("re3", env, 1).load(tmp_path / "bonus.npz")


def test_an_exported_policy_sees_the_last_pixels(tmp_path):
    env = env_of(screen(40, 40, 1))
    config = ppo_db.configure(env=env)
    agent = ppo_db.Agent(config, env_spec(config, env))
    SavedModel(config, agent.spec, 1, agent.get_state()).write(tmp_path / "model.npz")
    assert main(["export", str(tmp_path / "model.npz"), "--out", str(tmp_path / "policy.onnx")]) == 0
    images = np.zeros((2, 40, 40, 1), np.uint8)
    images[1, -1, -1] = 255
    (logits,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(["logits"], {"observation": images})
    assert not logits[0].any() and logits[1].all()
