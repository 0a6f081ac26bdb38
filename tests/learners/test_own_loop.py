"""A loop of one's own around Agent, Rollout and PpoOptimizer does what `train` does."""

import contextlib

import numpy as np
import pytest

import ppo_db
from ppo_db.learners.common.gradient_step import GradientStep
from ppo_db.storage.model import SavedModel
from tests.elsewhere.test_export import saved
from tests.support import TINY_CARTPOLE, untimed_rows

SHORT = TINY_CARTPOLE | {"max_episode_steps": 9}


@contextlib.contextmanager
def optimizer_of(**settings):
    config = ppo_db.configure(**settings)
    with ppo_db.make_envs(config) as envs:
        agent = ppo_db.Agent(config, envs.spec)
        yield ppo_db.PpoOptimizer(agent, ppo_db.Rollout(envs, agent.actor, config.rollout_steps))


def untimed(row):
    return {name: "" if value is None else str(value) for name, value in row.items() if not name.startswith("secs_")}


@pytest.mark.parametrize("start", ["scaling and warm-up", "init_from"])
def test_it_gives_the_numbers_of_train(start, tmp_path, tmp_path_factory):
    if start == "init_from":
        settings = {"init_from": saved(tmp_path_factory.mktemp("parent") / "model.npz", **SHORT)}
    else:
        settings = {"bonus": "rnd", "warmup_steps": 5, "input_scaling": "fixed"}
    ppo_db.train(tmp_path, **SHORT, **settings, num_timesteps=64)
    with optimizer_of(**SHORT, **settings) as optimizer:
        optimizer.set_state(optimizer.get_state())  # A state from before the start does not skip it.
        rows = [untimed(optimizer.step()) | {"rank": "0"} for _ in range(2)]
    assert rows == untimed_rows(tmp_path / "progress.csv")
    np.testing.assert_equal(optimizer.agent.get_state(), SavedModel.read(tmp_path).weights)


def test_its_state_is_complete():
    settings = SHORT | {"recurrent": True, "nsegs_per_env": 2}
    with optimizer_of(**settings) as first, optimizer_of(**settings) as second:
        first.step()
        state = first.get_state()
        expected = untimed(first.step())
        second.set_state(state)
        assert untimed(second.step()) == expected

        # A loop that broadcasts rank 0's state passes on only what ranks have in common.
        second.set_state({name: state[name] for name in ("updates", "steps", "agent", "rule", "episodes")})
        assert second.step()["n_updates"] == 2


def test_the_callers_seeds_and_scaling_stay():
    with optimizer_of(**SHORT, bonus="rnd", warmup_steps=3, input_scaling="fixed") as optimizer:
        first_seen = optimizer.envs.reset([5, 6]).copy()
        optimizer.agent.scaling.fix(1.0, 2.0)
        optimizer.start()
        np.testing.assert_array_equal(optimizer.envs.observations, first_seen)
    assert optimizer.agent.scaling.variance.numpy().tolist() == [4] * 4
    assert optimizer.agent.bonus.scaling.samples.numpy() == pytest.approx(6, abs=1e-3)


def test_a_recurrent_policys_ratio_is_1_on_the_first_gradient_step_across_resets(monkeypatch):
    steps, step = [], GradientStep.__call__
    monkeypatch.setattr(GradientStep, "__call__", lambda *arguments: steps.append(step(*arguments)) or steps[-1])
    settings = SHORT | {"recurrent": True, "nsteps_per_seg": 8, "nsegs_per_env": 3, "nminibatches": 1, "lr": 0.02}
    with optimizer_of(**settings | {"max_episode_steps": 5}) as optimizer:
        for _ in range(3):
            optimizer.step()
    first, second = ([metrics["opt_approxkl"] for metrics in steps[epoch::2]] for epoch in range(2))
    assert max(first) < 1e-12
    assert min(second) > 1e-6


@pytest.mark.parametrize(
    ("settings", "returns"),
    [
        ({}, [1 + 0.5 + 0.25 * 8, 1 + 0.5 * 8, 1 + 0.5 * 8]),
        ({"bootstrap_timeouts": False}, [1 + 0.5, 1, 1 + 0.5 * 8]),
        ({"use_news": False}, [1 + 0.5 + 0.25 + 0.125 * 8, 1 + 0.5 + 0.25 * 8, 1 + 0.5 * 8]),
        ({"env_kwargs": {"action_taken": 2}}, [0, 0, 0]),
    ],
    ids=["bootstrapped", "cut", "endless", "terminated"],
)
def test_time_outs_reach_the_returns_as_the_config_says(settings, returns, monkeypatch):
    """Episodes are cut after two steps, each step earns 1, and every state is valued at 8."""
    sizes = {"envs_per_process": 1, "nsteps_per_seg": 3, "nminibatches": 1, "max_episode_steps": 2}
    plain = {"gamma": 0.5, "gae_lambda": 1, "norm_rew": False, "input_scaling": "none", "nepochs": 1, "eager": True}
    env = {"env": "tests.toys:Counter-v0", "env_kwargs": {"action_taken": 1}}
    with optimizer_of(**env | sizes | plain | settings) as optimizer:
        optimizer.agent.policy.value.kernel.assign(np.zeros((64, 1), np.float32))
        optimizer.agent.policy.value.bias.assign([8.0])
        seen, estimate = [], optimizer.rewards.estimate
        monkeypatch.setattr(optimizer.rewards, "estimate", lambda *inputs: seen.append(estimate(*inputs)) or seen[0])
        optimizer.step()
    assert seen[0].returns.ravel().tolist() == returns
