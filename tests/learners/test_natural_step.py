import numpy as np
import pytest
import tensorflow as tf

import ppo_db
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.gradient_step import Minibatch
from ppo_db.learners.on_policy.targets import Targets
from ppo_db.learners.on_policy.trpo import Trpo
from ppo_db.maths.conjugate_gradients import conjugate_gradients
from ppo_db.models.policies import MlpPolicy
from ppo_db_envs.spec import ActionSpec, EnvSpec, ObservationSpec
from ppo_db_rollouts.frame_store import FrameStore
from tests.support import TINY_CARTPOLE, assert_documented, fresh_weights, read_rows, relative_error

DISCRETE, CONTINUOUS = ActionSpec(3), ActionSpec(2, (-1, -1), (1, 1))
OBSERVATIONS = np.random.default_rng(0).normal(size=(1, 13, 2))


def tiny(action, monkeypatch, advantages=1.0):
    monkeypatch.setattr(MlpPolicy, "USUAL_HIDDEN", (3, 3))
    config = ppo_db.configure(env="CartPole-v1", algo="trpo", input_scaling="none", slice_size=5)
    agent = ppo_db.Agent(config, EnvSpec(ObservationSpec((2,)), action))
    weights = fresh_weights(agent)
    actions = agent.act(OBSERVATIONS[0, :-1], np.random.default_rng(0)).actions[None]
    tensors = agent.to_device(FrameStore.of(agent.spec.observation, OBSERVATIONS), actions)
    tensors = tensors._replace(
        targets=Targets(*[tf.zeros(12)] * 6)._replace(advantages=advantages * tf.linspace(-1.0, 1.0, 12))
    )
    rollout = Minibatch(tensors, np.arange(12, dtype=np.int32), np.int64(0), np.float32(1))
    return agent, Trpo(agent, Communicator(), lambda: None), rollout, weights


def explicit_fisher(weights, discrete):
    """The mean of JᵀMJ, with J by central differences in NumPy and M the distribution's own Fisher matrix."""
    names = [name for name in weights if name.startswith(("policy/actor", "policy/log"))]
    start = np.concatenate([weights[name].ravel() for name in names])

    def parameters(flat):
        parts = np.split(flat, np.cumsum([weights[name].size for name in names])[:-1])
        w = {name: part.reshape(weights[name].shape) for name, part in zip(names, parts, strict=True)}
        h = OBSERVATIONS[0, :-1]
        for layer in ("actor/0", "actor/1"):
            h = np.tanh(h @ w[f"policy/{layer}/kernel"] + w[f"policy/{layer}/bias"])
        out = h @ w["policy/logits/kernel"] + w["policy/logits/bias"]
        return out if discrete else np.hstack([out, np.tile(w["policy/log_std"], (12, 1))])

    jacobians = np.stack([parameters(start + d) - parameters(start - d) for d in 1e-6 * np.eye(len(start))], -1) / 2e-6
    fisher = 0
    for row, jacobian in zip(parameters(start), jacobians, strict=True):
        p = np.exp(row) / np.exp(row).sum()
        metric = np.diag(p) - np.outer(p, p) if discrete else np.diag([*np.exp(-2 * row[2:]), 2, 2])
        fisher += jacobian.T @ metric @ jacobian / 12
    return fisher


@pytest.mark.parametrize("action", [DISCRETE, CONTINUOUS], ids=["discrete", "continuous"])
def test_fisher_products_match_the_explicit_matrix(action, monkeypatch):
    _, rule, rollout, weights = tiny(action, monkeypatch)
    step = rule.natural_step
    fisher = explicit_fisher(weights, action.is_discrete)
    assert relative_error([step.fisher_product(rollout, vector) for vector in np.eye(len(fisher))], fisher) < 1e-4


def test_an_accepted_step_stays_within_the_kl_limit(monkeypatch):
    agent, rule, rollout, _ = tiny(DISCRETE, monkeypatch)
    for _ in range(10):
        old = tf.nn.softmax(agent.logits(OBSERVATIONS[0, :-1])).numpy()
        reported = rule.update_actor(rollout)["policy_step_kl"]
        kl = (old * np.log(old / tf.nn.softmax(agent.logits(OBSERVATIONS[0, :-1])).numpy())).sum(axis=1).mean()
        assert 0 < kl <= 0.01
        assert reported == pytest.approx(kl, abs=1e-6)


def test_the_weights_return_when_no_step_is_accepted(monkeypatch):
    agent, rule, rollout, before = tiny(DISCRETE, monkeypatch)
    uphill = rule.natural_step._gradient
    monkeypatch.setattr(rule.natural_step, "_gradient", lambda *inputs: -uphill(*inputs))
    assert rule.update_actor(rollout)["policy_step_size"] == 0
    for name, weight in agent.get_state().items():
        np.testing.assert_array_equal(weight, before[name])


def test_conjugate_gradients_solve_a_small_system():
    matrix = np.array([[4.0, 1], [1, 3]])
    assert conjugate_gradients(matrix.dot, np.array([1.0, 2]), 5) == pytest.approx([1 / 11, 7 / 11])


def test_npg_takes_its_whole_step(tmp_path):
    ppo_db.train(tmp_path, **TINY_CARTPOLE, algo="npg", num_timesteps=64)
    assert {row["policy_step_size"] for row in read_rows(tmp_path / "progress.csv")} == {"1.0"}
    assert_documented(tmp_path)
