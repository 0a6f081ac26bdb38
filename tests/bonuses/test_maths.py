import collections

import numpy as np
import pytest
import tensorflow as tf

import ppo_db
from ppo_db.bonuses.augmentation import random_shift
from ppo_db.bonuses.dynamic_bottleneck import Posterior, Predictor
from ppo_db.compute.engine import differentiate
from ppo_db.learners.common.adam import Adam
from ppo_db.models.batch import Transitions
from ppo_db.models.layers import Layers
from ppo_db_envs.spec import ActionSpec, EnvSpec, ObservationSpec
from ppo_db_rollouts import Moments
from ppo_db_rollouts.frame_store import FrameStore
from tests.bonuses.reference import Reference
from tests.bonuses.sweeps import sweep
from tests.support import fresh_weights, relative_error

ATARI = EnvSpec(ObservationSpec((84, 84, 4), frame_stack=4), ActionSpec(4))
VECTORS = EnvSpec(ObservationSpec((4,)), ActionSpec(2))
DB_WEIGHTS = {"loss_kl_weight": 0.1, "loss_nce_weight": 0.01}
GameReturns = collections.namedtuple("GameReturns", "game_returns")
GAME_RETURNS = np.arange(6, dtype=np.float32)


def batch_of(agent, observations, actions):
    tensors = agent.to_device(FrameStore.of(agent.spec.observation, observations), actions)
    agent.embed(tensors, np.int64(0))
    return Transitions(
        agent.source(tensors._replace(targets=GameReturns(GAME_RETURNS)), np.int64(0)), tf.range(actions.size)
    )


@pytest.mark.parametrize(
    ("bonus", "settings", "arguments"),
    [
        ("db", DB_WEIGHTS, {}),
        ("db", DB_WEIGHTS | {"project_mean": True}, {"project_mean": True}),
        ("db", DB_WEIGHTS | {"newest_frame": True}, {}),
        ("db-local", {}, {}),
        ("random-features", {}, {}),
        ("icm", {}, {}),
        ("disagreement", {}, {}),
        ("rnd", {"update_proportion": 0.5}, {}),
        ("cb", {"update_proportion": 0.5, "cb_game_rewards": False}, {}),
        ("cb", {"update_proportion": 0.5}, {"game_returns": GAME_RETURNS}),
    ],
)
def test_bonus_and_loss_match_numpy(bonus, settings, arguments):
    rng = np.random.default_rng(0)
    observations, actions = rng.integers(256, size=(2, 4, 84, 84, 4)), rng.integers(4, size=(2, 3))
    agent = ppo_db.Agent(ppo_db.configure(bonus=bonus, eager=True, **settings), ATARI)
    agent.scaling.fix(mean := rng.uniform(100, 150, (84, 84, 4)), 50)
    agent.bonus.observe(Moments.of(rng.normal(128, 20, (30, 84, 84, 1))))
    weights = {
        name.replace("scaling/", "input/", name.startswith("scaling")): w for name, w in fresh_weights(agent).items()
    }
    batch = batch_of(agent, observations, actions)

    reference = Reference(weights, lambda *a: batch.normal(*a).numpy(), lambda *a: batch.uniform(*a).numpy())
    before, after = (((part - mean) / 50).reshape(6, 84, 84, 4) for part in (observations[:, :-1], observations[:, 1:]))
    if settings.get("newest_frame"):
        before, after = before[..., 3:], after[..., 3:]
    score, loss = getattr(reference, bonus.replace("-", "_"))(before, np.eye(4)[actions.ravel()], after, **arguments)
    assert relative_error(agent.bonus.score(batch), score) < 1e-4
    assert float(agent.bonus.loss(batch).total) == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize("bonus", sweep(["icm", "random-features", "disagreement", "rnd"], quick=["rnd"]))
def test_a_bonus_falls_where_it_trains_and_stays_higher_elsewhere(bonus):
    agent = ppo_db.Agent(ppo_db.configure(env="CartPole-v1", bonus=bonus), VECTORS)
    rng = np.random.default_rng(0)
    seen, unseen = (batch_of(agent, rng.normal(size=(2, 9, 4)), rng.integers(2, size=(2, 8))) for _ in range(2))
    weights = {name: weight for name, weight in agent.bonus.named_weights().items() if weight.trainable}
    adam = Adam(weights, 1e-8)
    rows, source = tf.range(seen.size), seen._source

    @tf.function(autograph=False)
    def step():
        batch = Transitions(agent.source(source.tensors, adam.steps.read_value()), rows)
        adam.apply(differentiate(lambda: (agent.bonus.loss(batch).total, None), list(weights.values()))[0], 1e-3)

    def mean_bonus(batch):
        agent.embed(batch._source.tensors, np.int64(0))
        return agent.score_rollout(batch._source.tensors, np.int64(0)).mean()

    at_first = mean_bonus(seen)
    for _ in range(300):
        step()
    assert mean_bonus(seen) < at_first / 2
    assert mean_bonus(seen) < mean_bonus(unseen) / 2


def test_the_local_bottleneck_learns_to_pay_for_a_lasting_spot_and_not_for_a_flickering_one():
    agent, rng = ppo_db.Agent(ppo_db.configure(bonus="db-local", loss_kl_weight=0.03), ATARI), np.random.default_rng(0)
    agent.scaling.fix(0, 30)

    def screens(lasting, flickering):
        """The two spots have different shapes, and lie in different regions."""
        frames = np.zeros((*flickering.shape, 84, 84, 1), np.uint8)
        frames[lasting, :, 7:9, 6:12], frames[flickering, 72:78, 73:75] = 200, 200
        return frames.repeat(4, axis=-1)

    def spots():
        return batch_of(agent, screens(rng.random(32) < 0.25, rng.random((32, 2)) < 0.25), np.zeros((32, 1), int))

    weights = {name: weight for name, weight in agent.bonus.named_weights().items() if weight.trainable}
    adam = Adam(weights, 1e-8)

    @tf.function(autograph=False)
    def step(tensors):
        batch = Transitions(agent.source(tensors, adam.steps.read_value()), tf.range(32))
        adam.apply(differentiate(lambda: (agent.bonus.loss(batch).total, None), list(weights.values()))[0], 3e-3)

    for _ in range(200):
        step(spots()._source.tensors)
    shown = screens(np.array([False, True, False]), np.array([[False] * 2, [False] * 2, [True] * 2]))
    empty, lasting, flickering = agent.bonus.score(batch_of(agent, shown, np.zeros((3, 1), int))).numpy()
    assert abs(flickering - empty) < (lasting - empty) / 5


def test_icms_forward_loss_does_not_train_its_features():
    agent = ppo_db.Agent(ppo_db.configure(env="CartPole-v1", bonus="icm", eager=True), VECTORS)
    batch = batch_of(agent, np.random.default_rng(0).normal(size=(1, 4, 4)), np.zeros((1, 3)))
    for term, trains in {"forward_loss": False, "inverse_loss": True}.items():
        kernel = [agent.bonus.encoder.dense.kernel]
        (gradient,), _ = differentiate(lambda term=term: (agent.bonus.loss(batch).terms[term], None), kernel)
        assert gradient.numpy().any() == trains


@pytest.mark.parametrize(("raw", "sigma", "spread"), [(-50.0, 1e-3, 0.1), (1e6, 1e5, 1e5)])
def test_the_bottlenecks_scales_are_limited(raw, sigma, spread):
    layers = Layers(np.random.default_rng(0))
    posterior, predictor = Posterior(layers, 8, 2), Predictor(layers, 8)
    posterior.output.bias.assign([raw] * 4)
    predictor.raw_scale.assign(raw)
    assert posterior(tf.zeros((1, 8)), tf.zeros((1, 2)))[1].numpy() == pytest.approx(sigma)
    assert predictor(tf.zeros((1, 2)))[1].numpy() == pytest.approx(spread)


@pytest.mark.parametrize(("settings", "share"), [({"momentum_tau": 0.25}, 0.25), ({"no_momentum": True}, 1)])
def test_the_momentum_networks_follow_after_an_epoch(settings, share):
    agent = ppo_db.Agent(ppo_db.configure(env="CartPole-v1", bonus="db", **settings), VECTORS)
    agent.bonus.encoder.dense.bias.assign_add(tf.ones(128))
    agent.bonus.end_epoch()
    assert agent.bonus.momentum_encoder.dense.bias.numpy() == pytest.approx(share)


def test_the_shift_is_a_crop_a_symmetric_pad_and_a_crop_of_each_sample():
    rng = np.random.default_rng(0)
    images, uniform = rng.random((20, 84, 84, 2), np.float32), rng.random((20, 2, 2), np.float32)
    for image, shifted, offsets in zip(images, random_shift(images, uniform), (uniform * 5).astype(int), strict=True):
        (top, down), (left, right) = offsets
        padded = np.pad(image[top : top + 80, left : left + 80], [(4, 4), (4, 4), (0, 0)], "symmetric")
        np.testing.assert_array_equal(shifted, padded[down : down + 84, right : right + 84])


def test_the_default_agent_has_the_originals_weights():
    sizes = {name: weight.size for name, weight in ppo_db.Agent(ppo_db.configure(), ATARI).get_state().items()}
    assert sum(size for name, size in sizes.items() if name.startswith("bonus/")) == 5_134_145
    assert sum(size for name, size in sizes.items() if not name.startswith("scaling/")) == 7_346_150
