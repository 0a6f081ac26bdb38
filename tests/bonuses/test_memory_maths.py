"""Each bonus with memory against its formula, step by step in plain loops, over rollouts in which episodes end.

Networks are evaluated in NumPy from the agent's weights. The references know whole episodes, and no rollouts.
"""

import collections
import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, log_softmax

import ppo_db
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.common.curiosity import Curiosity
from ppo_db.models.batch import Transitions
from ppo_db_envs import InProcessVecEnv
from ppo_db_rollouts.actor import UniformActor
from tests.support import fresh_weights
from tests.toys import Ring

ENVS, STEPS, ROLLOUTS, ACTIONS = 2, 6, 3, 3
Step = collections.namedtuple("Step", "rollout env time before action after earlier")
"""`earlier` is the episode's observations up to and including `before`."""


class Case:
    def __init__(self, **settings):
        self.config = ppo_db.configure(env=Ring, input_scaling="none", eager=True, **settings)
        self.steps, self.scores = [], []
        with InProcessVecEnv(Ring, ENVS) as envs, InProcessVecEnv(Ring, ENVS) as twin:
            self.agent = ppo_db.Agent(self.config, envs.spec)
            self.w = fresh_weights(self.agent)
            self.agent.bonus.observes_frames = False  # RND's frame statistics stay at mean 0 and variance 1.
            curiosity = Curiosity(self.agent, Communicator(), lambda: None)
            envs.watch(self.agent.info_keys)
            envs.reset(range(ENVS))
            episodes = [[seen.copy()] for seen in twin.reset(range(ENVS))]
            rollout, rng = ppo_db.Rollout(envs, UniformActor(envs.spec.action), STEPS), np.random.default_rng(0)
            for number in range(ROLLOUTS):
                trajectory = rollout.collect(rng)
                scored = curiosity.score(trajectory, rng)
                curiosity.set_state(curiosity.get_state())
                self.scores += scored.bonus.T.ravel().tolist()
                self.replay(twin, episodes, number, trajectory.actions)
        self.batch = Transitions(self.agent.source(scored.tensors, np.int64(0)), tf.range(ENVS * STEPS))
        self.last = sorted((step for step in self.steps if step.rollout == ROLLOUTS - 1), key=lambda step: step.env)
        lengths = [len(step.earlier) for step in self.steps]
        assert max(lengths) > STEPS and lengths.count(1) > 2 * ENVS, "episodes must both end and outlast a rollout"

    def replay(self, twin, episodes, number, actions):
        for time in range(STEPS):
            step = twin.step(actions[:, time])
            for env, episode in enumerate(episodes):
                ended = step.terminated[env] or step.truncated[env]
                after = (step.final_observations if ended else step.observations)[env].copy()
                self.steps.append(Step(number, env, time, episode[-1], actions[env, time], after, list(episode)))
                episode[:] = [step.observations[env].copy()] if ended else [*episode, after]

    def check(self, expected, tolerance=1e-4):
        assert np.ptp(expected) > 0
        np.testing.assert_allclose(self.scores, expected, rtol=tolerance, atol=tolerance * np.mean(expected))

    def check_loss(self, loss_of_step):
        expected = np.mean([loss_of_step(step) for step in self.last])
        assert float(self.agent.bonus.loss(self.batch).total) == pytest.approx(expected, rel=1e-4)

    def until(self, step):
        """All steps of this step's rollout and of earlier ones."""
        return [other for other in self.steps if other.rollout <= step.rollout]

    def dense(self, name, *inputs):
        return np.concatenate(inputs) @ self.w[f"{name}/kernel"] + self.w[f"{name}/bias"]

    def encoder(self, name, seen):
        return self.dense(
            f"{name}/dense", leaky(self.dense(f"{name}/hidden2", leaky(self.dense(f"{name}/hidden1", seen))))
        )

    def norm(self, name, x):
        return (x - x.mean()) / np.sqrt(x.var() + 1e-3) * self.w[f"{name}/gain"] + self.w[f"{name}/offset"]

    def features(self, seen, part="bonus"):
        return self.encoder(f"{part}/features/encoder", seen)

    def inverse_loss(self, before, after, action):
        hidden = relu(self.dense("bonus/features/hidden", before, after))
        return -log_softmax(self.dense("bonus/features/output", hidden))[action]

    def rnd_error(self, seen):
        guess = self.dense("bonus/output", relu(self.dense("bonus/hidden", relu(self.encoder("bonus/encoder", seen)))))
        return np.mean((guess - self.encoder("bonus/target", seen)) ** 2)

    def ellipse(self, step, part="bonus"):
        *earlier, key = (relu(self.features(seen, part)) for seen in step.earlier)
        covariance = 0.1 * np.eye(len(key)) + sum(np.outer(other, other) for other in earlier)
        return key @ np.linalg.inv(covariance) @ key if earlier else 0.0


def relu(x):
    return np.maximum(x, 0)


def leaky(x):
    return np.maximum(x, 0.2 * x)


def distance(one, other):
    return np.linalg.norm(one - other)


def visits(step, memory=1000):
    return 1 + sum(np.array_equal(seen, step.after) for seen in step.earlier[-memory:])


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({}, tuple),
        ({"count_key": "side"}, lambda seen: seen[0] > 0),
        ({"count_width": "1.5,100"}, lambda seen: round(seen[0] / 1.5)),
    ],
)
def test_count(settings, key):
    case, table, expected = Case(bonus="count", **settings), collections.Counter(), []
    for step in case.steps:
        table[key(step.after)] += 1
        expected.append(table[key(step.after)] ** -0.5)
    case.check(expected)


@pytest.mark.parametrize("memory", [2, 1024])
def test_episodic_count(memory):
    case = Case(bonus="episodic-count", episodic_memory=memory)
    case.check([visits(step, memory) ** -0.5 for step in case.steps])


def test_first_visit():
    case = Case(bonus="episodic-count", first_visit=True)
    case.check([float(visits(step) == 1) for step in case.steps])


def test_e3b():
    case = Case(bonus="e3b")
    case.check([case.ellipse(step) for step in case.steps])
    case.check_loss(lambda s: case.inverse_loss(relu(case.features(s.before)), relu(case.features(s.after)), s.action))


def test_ride():
    case = Case(bonus="ride")
    case.check([distance(case.features(s.after), case.features(s.before)) / visits(s) ** 0.5 for s in case.steps])

    def loss(step):
        before, after = case.features(step.before), case.features(step.after)
        hidden = relu(case.dense("bonus/forward_hidden", before, np.eye(ACTIONS)[step.action]))
        forward = distance(case.dense("bonus/forward_output", hidden), after)
        return 10 * forward + 0.1 * case.inverse_loss(before, after, step.action)

    case.check_loss(loss)


def test_noveld():
    case = Case(bonus="noveld")
    gains = [case.rnd_error(step.after) ** 0.5 - 0.5 * case.rnd_error(step.before) ** 0.5 for step in case.steps]
    case.check([max(gain, 0) * (visits(step) == 1) for gain, step in zip(gains, case.steps, strict=True)])
    case.check_loss(lambda step: case.rnd_error(step.after))


def test_re3():
    case = Case(bonus="re3", lifelong_memory=20)

    def nearest(step):
        keys = [case.encoder("bonus/encoder", other.after) for other in case.until(step)[-20:]]
        return np.mean(sorted(distance(key, case.encoder("bonus/encoder", step.after)) for key in keys)[:5])

    distances = [nearest(step) for step in case.steps]
    spreads = [np.std(distances[: len(case.until(step))]) for step in case.steps]
    case.check(np.log(1 + np.divide(distances, spreads)))


def test_ngu():
    case = Case(bonus="ngu", neighbours=3)
    nearest = [
        sorted(distance(case.features(s.after), case.features(o)) ** 2 for o in s.earlier)[:3] for s in case.steps
    ]
    errors, expected = [case.rnd_error(step.after) for step in case.steps], []
    for step, own, error in zip(case.steps, nearest, errors, strict=True):
        past = case.until(step)
        weights = [0.9**-other.rollout for other, found in zip(past, nearest, strict=False) for _ in found]
        usual = np.average(list(itertools.chain(*nearest[: len(past)])), weights=weights)
        similarity = sum(1e-4 / (max(d / usual - 0.008, 0) + 1e-4) for d in own) ** 0.5 + 0.001
        expected.append(
            np.clip(1 + (error - np.mean(errors[: len(past)])) / np.std(errors[: len(past)]), 1, 5) / similarity
        )
    case.check(expected)
    case.check_loss(
        lambda s: case.inverse_loss(case.features(s.before), case.features(s.after), s.action) + case.rnd_error(s.after)
    )


def test_deir():
    case = Case(bonus="deir")

    def embedded(seen):
        return relu(case.norm("bonus/encoder_norm", case.encoder("bonus/encoder", seen)))

    def gru(history, seen):
        keep, reset = np.split(expit(case.dense("bonus/gru/gates", history, embedded(seen))), 2)
        return keep * history + (1 - keep) * np.tanh(case.dense("bonus/gru/candidate", reset * history, embedded(seen)))

    def bonus(step):
        histories = list(itertools.accumulate(step.earlier, gru, initial=np.zeros(128)))
        return min(
            distance(embedded(step.after), embedded(seen)) ** 2 / (distance(histories[-1], history) + 1e-6)
            for seen, history in zip(step.earlier, histories, strict=False)
        )

    case.check([bonus(step) for step in case.steps])
    fakes = iter(np.argsort(case.batch.uniform("fakes")))

    def loss(step):
        history, fake = functools.reduce(gru, step.earlier, np.zeros(128)), case.last[next(fakes)].after

        def belief(outcome):
            hidden = case.dense("bonus/hidden", history, gru(history, outcome), np.eye(ACTIONS)[step.action])
            return expit(case.dense("bonus/output", relu(case.norm("bonus/hidden_norm", hidden))))[0]

        return -(np.log(belief(step.after)) + (fake != step.after).any() * np.log(1 - belief(fake))) / 2

    case.check_loss(loss)


def test_db_episodic():
    case = Case(bonus="db-episodic")

    def latent(seen, action):
        hidden = leaky(case.dense("bonus/posterior/input", case.encoder("bonus/encoder", seen), action))
        for block in ("bonus/posterior/block1", "bonus/posterior/block2"):
            hidden = hidden + case.dense(
                f"{block}/dense2", leaky(case.dense(f"{block}/dense1", hidden, action)), action
            )
        return case.dense("bonus/posterior/output", hidden, action)[:32]

    @functools.cache
    def key(seen):
        return np.mean([latent(np.array(seen), action) for action in np.eye(ACTIONS)], axis=0)

    def bonus(step):
        past, own = np.array([key(tuple(other.after)) for other in case.until(step)]), key(tuple(step.after))
        spread = 32**0.5 * past.std(axis=0).mean()
        episodic = min(distance(own, key(tuple(seen))) for seen in step.earlier) / spread
        return episodic / (1 + sum(np.exp(-((distance(own, other) / spread / 0.5) ** 2)) for other in past)) ** 0.5

    case.check([bonus(step) for step in case.steps])


def test_an_episodic_factor_multiplies_the_raw_bonus():
    case = Case(bonus="rnd", episodic="e3b")
    case.check([case.rnd_error(step.after) * case.ellipse(step, "factor") for step in case.steps])


@pytest.mark.parametrize("true_finals", [True, False])
def test_a_bonus_without_memory_sees_final_observations_by_default(true_finals):
    case = Case(bonus="rnd", **({} if true_finals else {"true_final_observations": False}))
    matches = np.isclose(case.scores, [case.rnd_error(step.after) for step in case.steps], rtol=1e-4)
    assert matches.all() == true_finals
