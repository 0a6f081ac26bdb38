import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ppo_db
from tests.support import TINY_CARTPOLE, assert_same_run, read_rows
from tests.toys import AnySpaces

ONE_EAGER_STEP = TINY_CARTPOLE | {"nepochs": 1, "nminibatches": 1, "eager": True}
IMAGE = spaces.Box(0, 255, (36, 40, 3), np.uint8)


@pytest.mark.parametrize(
    "observation",
    [
        pytest.param(IMAGE, marks=pytest.mark.exhaustive),
        spaces.Discrete(5),
        spaces.Dict(camera=IMAGE, speed=spaces.Box(-1, 1, (2,)), gear=spaces.Discrete(3)),
    ],
    ids=["image", "discrete", "dict"],
)
def test_a_factory_with_any_observations_trains(observation, tmp_path):
    factory = functools.partial(AnySpaces, observation, spaces.Box(-0.1, 0.1, (2,)))
    ppo_db.train(tmp_path, **ONE_EAGER_STEP | {"env": factory}, bonus="rnd", workers=0, num_timesteps=32)
    assert float(read_rows(tmp_path / "progress.csv")[0]["distillation_loss"]) > 0
    agent = ppo_db.load_agent(tmp_path)
    actions = agent.act(np.zeros((50, *agent.spec.observation.shape)), np.random.default_rng(0)).actions
    assert np.abs(actions).max() > 0.1  # Only the env, which checks that, sees them clipped.


def test_evaluating_changes_nothing_and_keeps_the_best_model(tmp_path):
    ppo_db.train(tmp_path / "plain", **TINY_CARTPOLE, num_timesteps=128)
    ppo_db.train(tmp_path / "watched", **TINY_CARTPOLE, num_timesteps=128, eval_every=1, eval_episodes=3)
    assert_same_run(tmp_path / "plain", tmp_path / "watched")
    best = max(float(row["score"]) for row in read_rows(tmp_path / "watched/eval.csv"))
    played = ppo_db.evaluate(ppo_db.load_agent(tmp_path / "watched/best.npz"), 3)
    assert np.mean([episode.score for episode in played]) == pytest.approx(best)


def test_a_curious_agent_goes_on_to_learn_from_reward(tmp_path):
    parent = ppo_db.train(tmp_path / "curious", **ONE_EAGER_STEP, bonus="rnd", ext_coeff=0, num_timesteps=64).folder
    child = ppo_db.train(tmp_path / "child", **ONE_EAGER_STEP, init_from=parent, lr=1e-9, seed=1, num_timesteps=32)
    before, after = ppo_db.load_agent(parent).get_state(), ppo_db.load_agent(child).get_state()
    np.testing.assert_allclose(after["policy/logits/kernel"], before["policy/logits/kernel"], atol=1e-6)
    assert after["scaling/samples"] == pytest.approx(before["scaling/samples"] + 32)
    with pytest.raises(ppo_db.UsageError, match=r"observation shape: \(4,\) there, \(6,\) here"):
        ppo_db.train(tmp_path / "other", env="Acrobot-v1", init_from=parent)


def test_an_env_that_only_this_process_has_registered_trains_in_workers(tmp_path, monkeypatch):
    own = gymnasium.envs.registration.EnvSpec("OwnPole-v0", gymnasium.spec("CartPole-v1").entry_point)
    monkeypatch.setitem(gymnasium.registry, own.id, own)
    assert ppo_db.train(tmp_path, **ONE_EAGER_STEP | {"env": own.id}, workers=1, num_timesteps=32).steps == 32
