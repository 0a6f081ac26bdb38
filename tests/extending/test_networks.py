import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box

import ppo_db
from examples.residual_network import Residual
from ppo_db.config.environment import env_spec
from ppo_db_envs.gymnasium.spaces import observation_spec
from tests.support import PPO_DB, TINY_CARTPOLE, assert_same_run, rewound, run
from tests.toy_bonuses import Constant

TINY = TINY_CARTPOLE | {"nepochs": 1, "nminibatches": 1}


def agent_with(**settings):
    config = ppo_db.configure(bonus="none", eager=True, **settings)
    return ppo_db.Agent(config, env_spec(config))


@pytest.mark.parametrize(
    ("settings", "kernels"),
    [
        ({"env": "CartPole-v1", "hidden": "7,6,5"}, [(4, 7), (7, 6), (6, 5)] * 2 + [(5, 2), (5, 1)]),
        ({"env": "CartPole-v1", "hidden": 7, "recurrent": True}, [(4, 7), (14, 14), (14, 7), (7, 2), (7, 1)]),
        ({"env": "Pong", "hidden": [9]}, [(3136, 512), (512, 9), (9, 6), (9, 1)]),
        ({"env": "Pong", "network": "nature", "hidden": "9, 8"}, [(3136, 9), (9, 8), (8, 6), (8, 1)]),
        ({"env": "MiniGrid-Empty-5x5-v0", "network": "grid"}, [(4 * 4 * 64 + 4, 64), (64, 7), (64, 1)]),
    ],
)
def test_the_dense_layers_are_as_wide_as_asked(settings, kernels):
    agent = agent_with(**settings)
    assert [weight.shape for weight in agent.policy.get_state().values() if weight.ndim == 2] == kernels
    assert agent.act(np.zeros((3, *agent.spec.observation.shape))).actions.shape == (3,)


@pytest.mark.parametrize(
    ("shape", "grid"), [((7, 7, 20), (7, 7, 20)), ((20, 7, 7), (7, 7, 20)), ((2, 5, 9), (5, 9, 2)), ((5, 9), (5, 9, 1))]
)
def test_a_grids_channels_are_found_at_either_end(shape, grid):
    assert observation_spec(Box(0, 1, shape)).grids[0].shape == grid


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("usual", np.tanh),
        ("relu", lambda x: np.maximum(x, 0)),
        ("leaky_relu", lambda x: np.maximum(x, 0.2 * x)),
        ("elu", lambda x: np.where(x > 0, x, np.expm1(x))),
        ("silu", lambda x: x / (1 + np.exp(-x))),
        ("gelu", lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))),
    ],
)
def test_an_activation(name, function):
    agent = agent_with(env="CartPole-v1", hidden=5, activation=name, input_scaling="none")
    weights, seen = agent.policy.get_state(), np.float32([[1, -2, 0.5, 3]])
    expected = function(seen @ weights["actor/0/kernel"]) @ weights["logits/kernel"]
    np.testing.assert_allclose(agent.logits(seen), expected, rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"network": "examples.residual_network:Residual", "network_settings": '{"blocks": 1}', "algo": "trpo"},
        {"env": "MiniGrid-Empty-5x5-v0", "max_episode_steps": 9, "network": "grid", "hidden": "8,8", "eager": True},
    ],
    ids=["plug-in", "grid"],
)
def test_it_trains_every_weight_and_resumes_exactly(settings, tmp_path):
    ppo_db.train(tmp_path / "whole", **TINY | settings, num_timesteps=64, checkpoint_every=1)
    ppo_db.train(rewound(tmp_path / "whole", tmp_path / "broken"), resume=True)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    trained = ppo_db.load_agent(tmp_path / "whole")
    first = ppo_db.Agent(trained.config, trained.spec).policy.get_state()
    assert not any(np.array_equal(first[name], weight) for name, weight in trained.policy.get_state().items())


def test_classes_without_a_module_train_and_another_process_says_what_it_lacks(tmp_path):
    class Own(Residual):
        pass

    class Flat(Constant):
        pass

    ppo_db.train(tmp_path, **TINY, network=Own, bonus=Flat, recurrent=True, num_timesteps=32, eager=True)
    agent = ppo_db.load_agent(tmp_path)
    assert (type(agent.policy.body), type(agent.bonus)) == (Own, Flat)
    result = run(*PPO_DB, "eval", tmp_path)
    assert result.returncode == 2 and "was defined in a notebook or script" in result.stderr


class Unflattened(Residual):
    def __call__(self, observations):
        return super().__call__(observations)[:, None]


class Dropout(Residual):
    def __call__(self, observations):
        return tf.nn.dropout(super().__call__(observations), 0.5)


class BatchNorm(Residual):
    def __call__(self, observations):
        return super().__call__(observations - tf.reduce_mean(observations, axis=0))


class Private(ppo_db.Network):
    def __init__(self, spec, settings, layers):
        self._layer = layers.dense(4, 3)

    def __call__(self, observations):
        return self._layer(observations)


class Unseeded(Private):
    def __init__(self, spec, settings, layers):
        self.layer = self._layer = layers.dense(4, 3, lambda _, shape: np.random.default_rng().random(shape))


@pytest.mark.parametrize(
    ("network", "fault"),
    [
        (Unflattened, r"into shape \(2, 1, 64\), not into a tensor \(2, width\)"),
        (Dropout, "its output is random"),
        (BatchNorm, "depend on the other rows"),
        (Private, "_layer/kernel, which would never be trained"),
        (Unseeded, "do not follow from the seed"),
        (Constant, "must extend ppo_db.Network"),
        ("mpl", "network cannot be 'mpl'"),
    ],
)
def test_a_broken_network_is_named_and_leaves_no_folder(network, fault, tmp_path):
    with pytest.raises(ppo_db.UsageError, match=fault):
        ppo_db.train(tmp_path / "run", **TINY, network=network, input_scaling="none")
    assert not list(tmp_path.iterdir())


def test_the_example_keeps_the_contract_on_images_in_bfloat16():
    assert ppo_db.check_network(Residual, precision="bfloat16") is None
