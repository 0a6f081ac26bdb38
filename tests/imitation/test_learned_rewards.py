"""Each learned reward against NumPy, and that it comes to pay the expert more."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.distance import cdist
from scipy.special import expit, logsumexp

import ppo_db
from ppo_db.config.bonuses.table import LEARNED_REWARDS
from ppo_db.config.environment import env_spec
from ppo_db.maths import imitation_losses as losses
from ppo_db.storage.model import SavedModel
from tests.bonuses.sweeps import sweep
from tests.imitation.datasets import dataset, follow_the_cue
from tests.support import assert_documented, read_rows

EXPERT, POLICY, OTHERS = np.float32(np.random.default_rng(0).normal(size=(3, 8, 4)))
SHARES = np.linspace(0.1, 0.9, 8, dtype=np.float32)


class Batch:
    size = 8

    def uniform(self, name):
        return tf.constant(SHARES)


def made(name, **settings):
    """For Pendulum, whose steps have four numbers. It has seen the two samples."""
    if "reference_steps" in LEARNED_REWARDS[name].settings.model_fields:
        settings["reference_steps"] = 8
    config = ppo_db.configure(env="Pendulum-v1", bonus=name, demos="unread", reward_hidden="5", **settings)
    reward, rng = ppo_db.Agent(config, env_spec(config)).bonus, np.random.default_rng(1)
    for weight in reward.trainable_weights():
        weight.assign_add(np.float32(0.3 * rng.normal(size=weight.shape)))
    for _ in range(40):
        reward.end_epoch()
    reward.refer_to(tf.constant(EXPERT), tf.constant(POLICY))
    return reward


def network_of(reward, spectral=False):
    weights = [np.float64(weight) for weight in reward.trainable_weights()]
    first, first_bias, second, second_bias = weights
    if spectral:
        first, second = first / np.linalg.norm(first, 2), second / np.linalg.norm(second, 2)
    return lambda steps: (np.tanh(steps @ first + first_bias) @ second + second_bias).squeeze()


def penalty(f):
    between = np.float64(SHARES[:, None] * EXPERT + (1 - SHARES[:, None]) * POLICY)
    slopes = [(f(between + nudge) - f(between - nudge)) / 2e-5 for nudge in 1e-5 * np.eye(4)]
    return np.mean((np.linalg.norm(slopes, axis=0) - 1) ** 2)


def kernel(rows, columns, variances):
    return sum(np.exp(-cdist(rows, columns, "sqeuclidean") / (2 * variance)) for variance in variances)


def assert_equals(reward, rewards, loss, steps=OTHERS):
    np.testing.assert_allclose(reward.reward(tf.constant(steps)), rewards, rtol=1e-4, atol=1e-5)
    assert reward.contrast(tf.constant(EXPERT), tf.constant(POLICY), Batch()).numpy() == pytest.approx(loss, 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("form", "of_probability"),
    [("softplus", lambda d: -np.log(1 - d)), ("logit", lambda d: np.log(d / (1 - d))), ("probability", lambda d: d)],
)
def test_gail(form, of_probability):
    f = network_of(reward := made("gail", gail_reward=form, gradient_penalty=3))
    loss = -np.log(expit(f(EXPERT))).mean() - np.log(1 - expit(f(POLICY))).mean() + 3 * penalty(f)
    assert_equals(reward, of_probability(expit(f(OTHERS))), loss)


@pytest.mark.parametrize("weight", [10, 0])
def test_wasserstein(weight):
    f = network_of(reward := made("wasserstein", gradient_penalty=weight), spectral=not weight)
    assert_equals(reward, f(OTHERS), f(POLICY).mean() - f(EXPERT).mean() + weight * penalty(f))


def test_loss_sensitive():
    f = network_of(reward := made("loss-sensitive", margin_per_distance=0.02), spectral=True)
    shortfalls = f(POLICY) - f(EXPERT) + 0.02 * np.abs(EXPERT - POLICY).sum(axis=1)
    assert shortfalls.min() < 0 < shortfalls.max()
    assert_equals(reward, f(OTHERS), np.maximum(shortfalls, 0.2 * shortfalls).mean())


@pytest.mark.parametrize("margin", [0.01, 50])
def test_energy(margin):
    f = network_of(reward := made("energy", energy_margin=margin))
    of_expert, of_policy, of_others = (((f(steps) - steps) ** 2).mean(axis=1) for steps in (EXPERT, POLICY, OTHERS))
    assert_equals(reward, -of_others, of_expert.mean() + max(0, margin - of_policy.mean()))


def test_gmmil():
    variances = [np.sort(cdist(EXPERT, others, "sqeuclidean"), axis=None)[32] for others in (POLICY, EXPERT)]
    assert_equals(made("gmmil"), (kernel(OTHERS, EXPERT, variances) - kernel(OTHERS, POLICY, variances)).mean(1), 0)


def test_learned_kernel():
    f = network_of(reward := made("learned-kernel"), spectral=True)

    def k(rows, columns):
        return kernel(f(rows), f(columns), (0.05, 0.25, 1))

    discrepancy = (k(EXPERT, EXPERT) + k(POLICY, POLICY) - 2 * k(EXPERT, POLICY)).mean()
    assert_equals(reward, (k(OTHERS, EXPERT) - k(OTHERS, POLICY)).mean(axis=1), -discrepancy)


@pytest.mark.parametrize("form", ["cost", "potential"])
def test_sinkhorn(form):
    reward = made("sinkhorn", sinkhorn_reward=form, sinkhorn_epsilon=0.2, sinkhorn_iterations=200)
    f = network_of(reward, spectral=True)
    costs = cdist(*(np.c_[np.ones(8), f(steps)] for steps in (POLICY, EXPERT)), "cosine")
    gibbs, columns = np.exp(-costs / 0.2), np.ones(8)
    for _ in range(200):
        columns = 1 / (gibbs.T @ (1 / (gibbs @ columns)))
    rows = 1 / (gibbs @ columns)
    paid = (rows[:, None] * gibbs * columns * costs).sum(axis=1)
    assert_equals(reward, -2 * (paid if form == "cost" else 0.2 * np.log(rows)), -paid.mean(), POLICY)


def test_a_cold_transport_plan_is_the_best_assignment():
    costs = tf.constant([[0.1, 0.2, 0.9], [0.1, 0.8, 0.9], [0.2, 0.9, 0.5]])  # Each row alone would take the first.
    paid = losses.transport_costs(costs, losses.transport_potentials(costs, 0.01, 500), 0.01)
    np.testing.assert_allclose(paid, [0.2, 0.1, 0.5], atol=0.01)


def test_relative_entropy():
    direction = (reward := made("relative-entropy")).direction.numpy()
    w = direction / np.linalg.norm(direction)
    assert_equals(reward, OTHERS @ w, logsumexp(POLICY @ w, b=1 / 8) - (EXPERT @ w).mean())


def test_smoothed_labels_are_a_cross_entropy():
    d = expit([1.0, -2.0])
    expected = -(0.9 * np.log(d[0]) + 0.1 * np.log(1 - d[0]) + 0.1 * np.log(d[1]) + 0.9 * np.log(1 - d[1]))
    assert losses.discrimination_loss(tf.constant([1.0]), tf.constant([-2.0]), 0.1).numpy() == pytest.approx(expected)


@pytest.fixture(scope="module")
def always_right(tmp_path_factory):
    return dataset(tmp_path_factory.mktemp("data") / "right", "tests.toys:Cue-v0", lambda _: 1, episodes=30)


@pytest.mark.parametrize("name", LEARNED_REWARDS)
def test_every_learned_reward_trains(name, always_right, tmp_path):
    one_step = {"envs_per_process": 2, "nsteps_per_seg": 4, "nminibatches": 1, "nepochs": 1, "num_timesteps": 1}
    settings = {"env": "tests.toys:Cue-v0", "bonus": name, "demos": always_right, "input_scaling": "none"}
    model = SavedModel.read(ppo_db.train(tmp_path, **settings, **one_step, eager=True))
    first = ppo_db.Agent(model.config, model.spec).bonus.get_state()
    assert any(not np.array_equal(weight, model.weights[f"bonus/{key}"]) for key, weight in first.items())
    assert np.isfinite(float(read_rows(tmp_path / "progress.csv")[-1]["bonus_expert"]))
    assert_documented(tmp_path)


@pytest.mark.parametrize("name", sweep(LEARNED_REWARDS, quick=["gail"]))
def test_the_experts_steps_come_to_earn_more_also_without_the_dataset(name, always_right, tmp_path):
    sizes = {"envs_per_process": 4, "nsteps_per_seg": 16, "nminibatches": 1, "nepochs": 30, "num_timesteps": 128}
    demos = shutil.copytree(always_right, tmp_path / "demos")
    run = ppo_db.train(
        tmp_path / "run", env="tests.toys:Cue-v0", bonus=name, demos=demos, input_scaling="none", **sizes
    )
    shutil.rmtree(demos)
    last = read_rows(run.folder / "progress.csv")[-1]
    assert float(last["bonus_expert"]) > float(last["bonus_mean"])
    agent, cues = ppo_db.load_agent(run), np.float32([[-1], [1]])
    left, right = (agent.score(cues, [action] * 2, cues) for action in (0, 1))
    assert (right > left).all()


def test_gail_learns_from_the_expert_and_not_from_the_envs_reward(tmp_path):
    demos = dataset(tmp_path / "demos", "tests.toys:Cue-v0", lambda cue: 1 - follow_the_cue(cue), episodes=30)
    sizes = {"envs_per_process": 4, "nsteps_per_seg": 32, "input_scaling": "none", "num_timesteps": 128 * 12}
    run = ppo_db.train(tmp_path / "run", env="tests.toys:Cue-v0", bonus="gail", demos=demos, **sizes)
    assert float(read_rows(run.folder / "progress.csv")[-1]["eprew_recent"]) < 0.15


class MeanDistance(ppo_db.LearnedReward):
    def build(self, layers):
        self.centre = layers.variable(np.zeros(self.features.width))

    def reward(self, steps):
        return -tf.reduce_sum(tf.square(self.features(steps) - self.centre), axis=1)

    def contrast(self, expert, policy, batch):
        return -tf.reduce_mean(self.reward(expert))


def test_a_plug_in_may_be_a_learned_reward():
    assert ppo_db.check_bonus(MeanDistance, "Pendulum-v1") is None
    assert ppo_db.configure(env="Pendulum-v1", bonus=MeanDistance, demos="unread").ext_coeff == 0
