"""Envs often write the largest float where they mean no bound. Random play reads such bounds as the policy does."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ppo_db
from ppo_db.standalone_bonus.making import SampledEnv
from ppo_db.storage.model import SavedModel
from ppo_db_envs.spec import ActionSpec
from ppo_db_envs.survey import random_actions
from tests.support import TINY_CARTPOLE

LARGEST = float(np.finfo(np.float32).max)


class Slider(gymnasium.Env):
    """Shows its last action, and charges its size."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, bound, dtype):
        self.action_space = spaces.Box(-bound, bound, (1,), dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.float32(action), -abs(float(action[0])), False, False, {}


@pytest.mark.parametrize("huge", [1e20, LARGEST, np.finfo(np.float64).max, np.inf])
def test_random_actions_lie_where_a_new_policys_do(huge):
    spec = ActionSpec(4, low=(-huge, 5, -huge, -30), high=(huge, huge, -5, 10))
    actions = random_actions(spec, np.random.default_rng(0), (5000,))
    assert actions.min(axis=0) == pytest.approx([-1, 5, -7, -30], abs=0.1)
    assert actions.max(axis=0) == pytest.approx([1, 7, -5, 10], abs=0.1)


@pytest.mark.parametrize(
    ("bound", "dtype", "settings"),
    [
        (LARGEST, np.float32, {}),
        pytest.param(np.finfo(np.float64).max, np.float64, {"bonus": "db-episodic"}, marks=pytest.mark.exhaustive),
        pytest.param(LARGEST, np.float32, {"bonus": "rnd"}, marks=pytest.mark.exhaustive),
    ],
)
def test_a_run_is_the_same_as_with_infinite_bounds(bound, dtype, settings, tmp_path):
    def weights(name, limit):
        env = functools.partial(Slider, limit, dtype)
        run = ppo_db.train(tmp_path / name, **TINY_CARTPOLE | settings | {"env": env}, num_timesteps=32, eager=True)
        return SavedModel.read(run).weights

    np.testing.assert_equal(weights("huge", bound), weights("infinite", np.inf))


def test_the_observations_that_check_a_standalone_bonus_are_of_a_usual_size():
    observations = spaces.Dict(x=spaces.Box(np.float32([-LARGEST, 0, 40]), np.float32([LARGEST, LARGEST, 50])))
    seen, _ = SampledEnv(observations, spaces.Discrete(2)).reset(seed=0)
    assert seen in observations and np.abs(seen["x"][:2]).max() < 10
