"""The wrapper finds its env's autoreset mode, although vector envs overwrite one another's metadata."""

import gymnasium
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

import ppo_db

SAME, NEXT = AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP


def unpaid_steps(envs, steps):
    envs = ppo_db.BonusWrapper(envs, ppo_db.make_bonus("count", envs, envs.num_envs, eager=True))
    envs.reset(seed=0)
    return sum(int((~envs.step(np.zeros(envs.num_envs, int))[4]["_bonus"]).sum()) for _ in range(steps))


def carts(mode):
    """Two envs whose episodes last three steps. Twelve steps hold three that only reset, if the mode has such."""
    return gymnasium.make_vec("CartPole-v1", 2, "sync", vector_kwargs={"autoreset_mode": mode}, max_episode_steps=3)


def test_an_atari_env_keeps_its_mode_when_another_is_made(monkeypatch):
    monkeypatch.setattr(VectorEnv, "metadata", {})
    options = {"num_threads": 1, "max_num_frames_per_episode": 12, "noop_max": 0}
    envs = AtariVectorEnv("pong", 1, autoreset_mode=SAME, **options)
    AtariVectorEnv("pong", 1, **options)
    assert unpaid_steps(envs, 8) == 0


@pytest.mark.parametrize(("own", "other", "unpaid"), [(SAME, NEXT, 0), (NEXT, SAME, 6)])
def test_the_mode_is_read_through_wrappers(own, other, unpaid):
    envs = carts(own)
    envs.metadata["autoreset_mode"] = other
    assert unpaid_steps(VectorWrapper(VectorWrapper(envs)), 12) == unpaid


def test_an_env_without_the_attribute_is_taken_at_its_metadata():
    assert unpaid_steps(gymnasium.make_vec("CartPole-v1", 2, "vector_entry_point", max_episode_steps=3), 12) == 6


def test_a_wrapper_that_changes_the_mode_is_believed():
    envs = VectorWrapper(carts(AutoresetMode.DISABLED))
    envs.metadata = {"autoreset_mode": NEXT}
    assert ppo_db.BonusWrapper(envs, ppo_db.make_bonus("count", envs, 2)).metadata["autoreset_mode"] == NEXT
