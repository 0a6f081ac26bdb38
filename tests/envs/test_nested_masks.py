"""An action mask is found at any depth of the observation."""

import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation

import ppo_db
from ppo_db.config.environment import env_spec
from ppo_db_envs.adapter import open_env
from tests.masked_envs import Cells


def nested():
    env = Cells()
    return TransformObservation(env, lambda seen: {"obs": seen}, spaces.Dict(obs=env.observation_space))


def doubled():
    """The outer mask is the true one."""
    env = Cells()
    space = spaces.Dict(a_past=env.observation_space, action_mask=env.mask_space)
    past = {"a_count": [0], "action_mask": [1, 1, 1, 1]}
    return TransformObservation(env, lambda seen: {"a_past": past, "action_mask": seen["action_mask"]}, space)


class OnlyNested(Cells):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Dict(obs=self.observation_space)

    def observe(self):
        return {"obs": super().observe()[0]}, {}


@pytest.mark.parametrize(
    ("factory", "columns"), [(OnlyNested, range(1, 5)), (nested, range(1, 5)), (doubled, range(5, 9))]
)
def test_the_masks_columns_hold_the_legal_actions(factory, columns):
    config = ppo_db.configure(env=factory)
    assert (config.action_mask, env_spec(config, factory).action.mask) == ("observation", tuple(columns))
    env = open_env(factory)
    assert env.reset(seed=0)[0][columns].tolist() == env.env.unwrapped.free.tolist()
