"""`--bonus_network`, and the tiny networks of `--preset quick`"""

import numpy as np
import pytest
import tensorflow as tf

import ppo_db
from ppo_db.config.bonuses.table import SHIPPED, WITHOUT_WEIGHTS, is_learned_reward
from ppo_db.config.environment import env_spec
from ppo_db.models.initializers import orthogonal
from ppo_db.models.layers import ContrastConvolution, Layers
from tests.support import TINY_ATARI, read_rows

WITH_NETWORKS = [name for name in SHIPPED if name not in (*WITHOUT_WEIGHTS, "db-local") and not is_learned_reward(name)]


def agent_of(**settings):
    config = ppo_db.configure(**settings)
    return ppo_db.Agent(config, env_spec(config))


def shapes(**settings):
    return {name: tuple(weight.shape) for name, weight in agent_of(**settings).named_weights().items()}


def test_the_bottleneck_shrinks_and_the_policy_does_not():
    small = shapes(env="Breakout", bonus_network="small")
    assert {name: shape for name, shape in small.items() if name.startswith("bonus/encoder") and len(shape) > 1} == {
        "bonus/encoder/conv1/kernel": (8, 8, 4, 16),
        "bonus/encoder/conv2/kernel": (4, 4, 16, 32),
        "bonus/encoder/dense/kernel": (2592, 128),
    }
    assert small["policy/encoder/conv3/kernel"] == (3, 3, 64, 64)


@pytest.mark.parametrize("bonus", WITH_NETWORKS)
def test_quick_gives_every_bonus_and_its_factor_the_tiny_convolutions(bonus):
    tiny = shapes(preset="quick", bonus=bonus, episodic="deir" if bonus == "e3b" else "e3b")
    assert {(shape[0], shape[-1]) for shape in tiny.values() if len(shape) == 4} == {(6, 16), (4, 32)}


def test_the_contrast_layer_compresses_its_inputs_and_ignores_an_even_patch():
    layer = ContrastConvolution(Layers(np.random.default_rng(0), tf.float32), (2, 2, 1, 1), 2, orthogonal())
    layer.kernel.assign(np.reshape([5, 1, 1, 1], (2, 2, 1, 1)))  # Less its mean, that is 3, -1, -1, -1.
    images = np.float32([[0.5, 0, 0, 0], [10, 0, 0, 0], [0, -10, 0, 0], [7, 7, 7, 7]]).reshape(4, 2, 2, 1)
    expected = [3 * 8.5 / 4, 3 * 22 / 4, 22 / 4, 0]
    np.testing.assert_allclose(np.ravel(layer(tf.constant(images))), expected, atol=1e-5)
    assert np.ravel(layer(tf.constant(images[:1]))) == pytest.approx(expected[:1])  # One image takes another path.


def test_quick_keeps_the_usual_network_outside_atari():
    config = ppo_db.configure(preset="quick", env="CartPole-v1")
    assert (config.network, config.bonus_network, config.lr) == ("mlp", "usual", 4e-4)


def test_a_tiny_bonus_beside_a_policy_that_skips_repeats_learns_the_same(tmp_path):
    settings = TINY_ATARI | {"network": "small", "bonus_network": "tiny", "num_timesteps": 1, "quiet": True}
    settings |= {"envs_per_process": 2, "nsteps_per_seg": 64}  # Fewer observations are not searched for repeats.
    skipping, plain = (
        read_rows(ppo_db.train(tmp_path / str(skips), **settings, skip_repeats=skips).folder / "progress.csv")[-1]
        for skips in (True, False)
    )
    for column in ("bonus_mean", "DB_Loss", "opt_ent"):
        assert float(skipping[column]) == pytest.approx(float(plain[column]), rel=1e-4)


def test_a_fine_tuned_run_keeps_its_parents_networks_whatever_the_preset(tmp_path):
    settings = {name: value for name, value in TINY_ATARI.items() if name != "network"}
    settings |= {"eager": True, "num_timesteps": 1, "quiet": True}
    parent = ppo_db.train(tmp_path / "parent", **settings, network="small", bonus_network="small").folder
    child = ppo_db.train(tmp_path / "child", **settings, preset="quick", init_from=parent).folder
    config = ppo_db.load_agent(child).config
    assert (config.network, config.bonus_network) == ("small", "small")
    assert float(read_rows(child / "progress.csv")[-1]["bonus_mean"]) > 0
