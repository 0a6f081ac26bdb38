"""A3C and the options of the on-policy learner: each is the plain rule at its neutral value, and acts at another."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from scipy import integrate, stats

import ppo_db
from ppo_db.compute.communicator import Communicator
from ppo_db.compute.engine import differentiate
from ppo_db.learners.common.adam import Adam
from ppo_db.learners.on_policy.a3c import DelayedAdam
from ppo_db.learners.on_policy.options import look_ahead_term, td_penalties
from ppo_db.models.distributions import SquashedForRatios
from ppo_db.storage.model import SavedModel
from tests.support import TINY_CARTPOLE, assert_documented, assert_same_run, read_rows, rewound

SMALL = TINY_CARTPOLE | {"env": "Pendulum-v1", "max_episode_steps": 11, "hidden": "4", "gamma": 0.9, "norm_rew": False}
ONE_STEP = {"nepochs": 1, "nminibatches": 1, "norm_adv": False, "gae_lambda": 1, "lr": 1e-3}
CUE = {"env": "tests.toys:Cue-v0", "envs_per_process": 4, "nsteps_per_seg": 32, "input_scaling": "none", "hidden": "8"}


@functools.cache
def weights_after(updates, **settings):
    config = ppo_db.configure(**SMALL | settings)
    with ppo_db.make_envs(config) as envs:
        agent = ppo_db.Agent(config, envs.spec)
        optimizer = ppo_db.PpoOptimizer(agent, ppo_db.Rollout(envs, agent.actor, config.rollout_steps))
        for _ in range(updates):
            optimizer.step()
    return np.concatenate([w.ravel() for name, w in agent.policy.get_state().items() if "opponent" not in name])


@pytest.mark.parametrize(
    "neutral", [{"average_reward": 0}, {"critic_tau": 1}, {"td_weight": 0}, {"look_ahead": 0}, {"opponent": 0}], ids=str
)
def test_an_option_at_its_neutral_value_is_the_plain_rule(neutral):
    np.testing.assert_allclose(weights_after(3, **neutral), weights_after(3), atol=1e-7)


def test_a3c_with_one_worker_is_a2c():
    np.testing.assert_array_equal(
        weights_after(3, algo="a3c", a3c_workers=1, **ONE_STEP), weights_after(3, algo="a2c", **ONE_STEP)
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "a3c", "a3c_workers": 2, **ONE_STEP},
        {
            "average_reward": 0.01,
            "gamma": 1,
            "critic_tau": 0.1,
            "td_weight": 0.1,
            "recurrent": True,
            "nsegs_per_env": 1,
            "nminibatches": 2,
            "nsteps_per_seg": 16,
        },
        {"squash": True, "look_ahead": 0.1},
        {"opponent": 0.3},
    ],
    ids=lambda settings: "-".join(settings)[:30],
)
def test_each_resumes_exactly(settings, tmp_path):
    ppo_db.train(whole := tmp_path / "whole", **SMALL | settings, num_timesteps=128, checkpoint_every=2)
    ppo_db.train(rewound(whole, tmp_path / "broken"), resume=True)
    assert_same_run(whole, tmp_path / "broken")
    assert_documented(whole)


@pytest.mark.parametrize("option", [{"td_weight": 0.5}, {"look_ahead": 0.1}], ids=str)
def test_at_another_value_it_acts(option):
    assert np.abs(weights_after(3, **option) - weights_after(3)).max() > 1e-5


def test_only_the_value_after_a_rollout_comes_from_the_slow_critic():
    config = ppo_db.configure(**SMALL, critic_tau=0.25)
    with ppo_db.make_envs(config) as envs:
        agent = ppo_db.Agent(config, envs.spec)
        optimizer = ppo_db.PpoOptimizer(agent, ppo_db.Rollout(envs, agent.actor, config.rollout_steps))
        agent.policy.value.kernel.assign(0 * agent.policy.value.kernel)
        optimizer.step()
        agent.policy.value.kernel.assign(0 * agent.policy.value.kernel)
        agent.policy.value.bias.assign([8.0])
        optimizer.step()
    assert optimizer.latest.trajectory.values[0, -2:, 0].tolist() == [8, 2]


def test_a_delayed_gradient_arrives_after_the_others():
    late, prompt = tf.Variable([1.0]), tf.Variable([1.0])
    delayed, plain = DelayedAdam({"w": late}, 1e-8, delay=2), Adam({"w": prompt}, 1e-8)
    for given, due in zip([3.0, -1.0, 5.0, 7.0], [0.0, 0.0, 3.0, -1.0], strict=True):
        delayed.apply([tf.constant([given])], 0.1)
        plain.apply([tf.constant([due])], 0.1)
    assert late.numpy() == prompt.numpy() != 1


def test_looking_ahead_on_a_quadratic_gives_the_gradient_one_step_down():
    hessian, weights = np.float32([[2, 1], [1, 3]]), tf.Variable([[1.0], [-2.0]])

    def loss():
        return 0.5 * tf.reduce_sum(weights * (hessian @ weights))

    (gradient,), _ = differentiate(lambda: (loss() + look_ahead_term(loss, [weights], 0.1), None), [weights])
    np.testing.assert_allclose(gradient, hessian @ (weights - 0.1 * hessian @ weights), rtol=1e-6)


def test_td_penalties_are_standardised_squares_that_fade():
    config = ppo_db.configure(env="CartPole-v1", td_weight=0.4, td_decay=0.5)
    assert td_penalties(np.array([[1.0, -3.0]]), config, 2, Communicator())[0] == pytest.approx([-0.1, 0.1])


def test_the_average_reward_is_learned(tmp_path):
    settings = CUE | {"env": "tests.toys:Counter-v0", "env_kwargs": {"limit": 10**6, "action_taken": 1}}
    run = ppo_db.train(
        tmp_path, **settings | {"input_scaling": "running"}, average_reward=0.05, nepochs=1, num_timesteps=128 * 8
    )
    assert float(read_rows(run.folder / "progress.csv")[-1]["average_reward"]) == pytest.approx(1, abs=0.05)


def test_a_squashed_gaussians_density_and_entropy_equal_integrals():
    squashed = SquashedForRatios(np.float32([5]), np.float32([2]), tf.constant([[0.3, np.log(0.7)]], tf.float32))

    def density(action):
        unit = (action - 5) / 2
        return stats.norm.pdf(np.arctanh(unit), 0.3, 0.7) / (2 * (1 - unit**2))

    assert squashed.log_prob(tf.constant([[6.0]])).numpy() == pytest.approx(np.log(density(6.0)), rel=1e-5)
    entropy, _ = integrate.quad(lambda action: -density(action) * np.log(density(action)), 3.0001, 6.9999)
    assert squashed.entropy().numpy() == pytest.approx(entropy, abs=1e-3)


def test_squashed_ratios_stay_1_where_tanh_has_rounded():
    config = ppo_db.configure(**SMALL | {"nepochs": 1, "nminibatches": 1}, squash=True)
    with ppo_db.make_envs(config) as envs:
        (agent := ppo_db.Agent(config, envs.spec)).policy.logits.bias.assign([30.0])
        optimizer = ppo_db.PpoOptimizer(agent, ppo_db.Rollout(envs, agent.actor, config.rollout_steps))
        assert optimizer.step()["opt_approxkl"] < 1e-9
    assert (optimizer.latest.trajectory.actions == 2).all()


def test_the_opponent_learns_to_fail_and_only_the_player_is_evaluated(tmp_path):
    run = ppo_db.train(tmp_path, **CUE, opponent=0.3, lr=0.01, num_timesteps=128 * 12)
    assert float(read_rows(run.folder / "progress.csv")[-1]["eprew"]) == pytest.approx(0.7, abs=0.12)
    agent = ppo_db.load_agent(run)
    assert [episode.score for episode in ppo_db.evaluate(agent, 8, greedy=True)] == [1] * 8
    assert agent.policy.opponent(tf.constant([[-1.0], [1.0]])).distribution.sample(0).numpy().tolist() == [1, 0]
    assert "policy/opponent/logits/bias" in SavedModel.read(run).weights


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "a2c", "squash": True}, "squash works with ppo, not with a2c"),
        ({"algo": "trpo", "look_ahead": 0.1}, "look_ahead works with ppo, vpg, a2c or a3c"),
        ({"env": "CartPole-v1", "squash": True}, "needs continuous actions with bounds"),
        ({"average_reward": 0.1, "gamma": 0.9}, "Give --gamma 1 --norm_rew 0"),
        ({"algo": "sac", "squash": True}, "squash is a setting of the algo ppo, not"),
        ({"opponent": 0.1, "recurrent": True}, "neither squashed nor recurrent"),
        ({"algo": "sac", "td_weight": 0.1}, "td_weight is a setting of the algo ppo"),
    ],
    ids=str,
)
def test_an_option_that_cannot_act_is_refused(settings, message):
    with pytest.raises(ppo_db.UsageError, match=message):
        ppo_db.configure(**{"env": "Pendulum-v1"} | settings)
