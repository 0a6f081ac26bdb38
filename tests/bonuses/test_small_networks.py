"""`--bonus_network small`"""

import pytest

import ppo_db
from ppo_db.config.bonuses.table import SHIPPED, WITHOUT_WEIGHTS, is_learned_reward
from ppo_db.config.environment import env_spec
from tests.support import TINY_ATARI, read_rows

WITH_NETWORKS = [name for name in SHIPPED if name not in (*WITHOUT_WEIGHTS, "none") and not is_learned_reward(name)]


def shapes(**settings):
    config = ppo_db.configure(**settings)
    return {
        name: tuple(weight.shape) for name, weight in ppo_db.Agent(config, env_spec(config)).named_weights().items()
    }


def test_the_bottleneck_shrinks_and_the_policy_does_not():
    small = shapes(env="Breakout", bonus_network="small")
    assert {name: shape for name, shape in small.items() if name.startswith("bonus/encoder") and len(shape) > 1} == {
        "bonus/encoder/conv1/kernel": (8, 8, 4, 16),
        "bonus/encoder/conv2/kernel": (4, 4, 16, 32),
        "bonus/encoder/dense/kernel": (2592, 128),
    }
    assert small["policy/encoder/conv3/kernel"] == (3, 3, 64, 64)


@pytest.mark.parametrize("bonus", WITH_NETWORKS)
def test_every_bonus_and_its_factor_get_the_small_convolutions(bonus):
    factor = "deir" if bonus == "e3b" else "e3b"
    small = shapes(env="Breakout", bonus=bonus, episodic=factor, bonus_network="small", network="small")
    assert {shape[-1] for shape in small.values() if len(shape) == 4} == {16, 32}


def test_a_fine_tuned_run_keeps_its_parents_size(tmp_path):
    settings = TINY_ATARI | {"network": "small", "eager": True, "num_timesteps": 1, "quiet": True}
    parent = ppo_db.train(tmp_path / "parent", **settings, bonus_network="small").folder
    child = ppo_db.train(tmp_path / "child", **settings, init_from=parent).folder
    assert ppo_db.load_agent(child).config.bonus_network == "small"
    assert float(read_rows(child / "progress.csv")[-1]["bonus_mean"]) > 0
