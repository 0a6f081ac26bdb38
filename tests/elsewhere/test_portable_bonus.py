"""A bonus in another learner's hands pays what training would, learns, and goes on exactly from a file."""

import collections
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import ppo_db
from examples.autoencoder_bonus import AutoencoderBonus
from examples.episodic_bonus import NewPlaces
from ppo_db.config.bonuses.table import BUILT_IN
from ppo_db.config.environment import env_spec
from ppo_db.storage.archive import read_archive
from ppo_db_rollouts.actor import UniformActor
from tests.release.folders import STORED_RUNS
from tests.support import ATARI_BONUSES, run
from tests.toys import AnySpaces, Ring

ENVS, RING = 3, "tests.toys:Ring-v0"
SMALL = {"nepochs": 1, "nminibatches": 1, "eager": True}


def rollouts(config, count, steps):
    """Each as training keeps it, and as the arguments of `score`."""
    with ppo_db.make_envs(config.model_copy(update={"workers": 0})) as envs:
        envs.reset(range(envs.num_envs))
        rollout = ppo_db.Rollout(envs, UniformActor(envs.spec.action), steps)
        for number in range(count):
            played = rollout.collect(np.random.default_rng(number)).steps()
            seen = played.store.stacked(played.store.index)
            reached = seen[:, 1:].copy()
            reached[played.ends] = played.final_observations
            yield played, [part.swapaxes(0, 1).copy() for part in (seen[:, :-1], played.actions, reached, played.ends)]


def ring_steps(steps):
    (arrays,) = (arrays for _, arrays in rollouts(ppo_db.configure(env=RING, envs_per_process=ENVS), 1, steps))
    assert arrays[-1].any()
    return arrays


def during(arrays, times):
    return [array[times] for array in arrays]


CASES = [("db", "none"), ("rnd", "first-visit"), ("episodic-count", "none")]
CASES += [pytest.param(name, "none", marks=pytest.mark.exhaustive) for name in BUILT_IN if (name, "none") not in CASES]
CASES += [pytest.param("count", "deir", marks=pytest.mark.exhaustive)]


@pytest.mark.parametrize(("name", "factor"), CASES)
def test_every_bonus_pays_what_training_would_and_goes_on_exactly_from_a_file(name, factor, tmp_path):
    settings = SMALL | {"episodic": factor, "input_scaling": "none"}
    settings |= {"warmup_steps": 0} if "warmup_steps" in BUILT_IN[name].settings.model_fields else {}
    settings |= {"cb_game_rewards": False} if name == "cb" else {}
    env = "Pong" if name in ATARI_BONUSES else RING
    bonus, other = (ppo_db.make_bonus(name, env, ENVS, **settings) for _ in range(2))
    ((played, arrays),) = rollouts(bonus.config, 1, 12)
    agent = ppo_db.Agent(bonus.config, env_spec(bonus.config))
    expected = agent.score_steps(played, agent.memories_for_playing())
    np.testing.assert_array_equal(bonus.score(*arrays), expected.T)

    terms = bonus.update()
    assert bool(terms) == any(scorer.bonus.trainable_weights() for scorer in agent.scorers.values())
    bonus.reset()
    bonus.score(*during(arrays, slice(0, 5)))
    bonus.save(tmp_path / "bonus.npz")
    other.load(tmp_path / "bonus.npz")
    ours, theirs = (
        [one.score(*during(arrays, 5)), one.update(), one.standardised(one.score(*during(arrays, slice(6, 12))))]
        for one in (bonus, other)
    )
    np.testing.assert_equal(ours, theirs)


def test_a_bonus_in_graphs_learns_its_input_scaling_and_its_env(tmp_path):
    arrays = ring_steps(32)
    bonus = ppo_db.make_bonus("rnd", Ring(), ENVS, nminibatches=5)
    means = []
    for _ in range(4):
        means.append(bonus.score(*arrays).mean())
        bonus.update()
    assert means[-1] < means[0] / 10
    assert bonus.config.device == "cpu"
    bonus.save(tmp_path / "bonus.npz")
    weights = read_archive(tmp_path / "bonus.npz")["portable"]["bonus_weights"]
    assert weights["scaling/mean"] == pytest.approx(arrays[0].mean(axis=(0, 1)), abs=0.02)


def test_single_steps_pay_and_teach_as_a_rollout_does():
    arrays = ring_steps(12)
    whole, stepwise = (ppo_db.make_bonus("deir", Ring(), ENVS, **SMALL, input_scaling="none") for _ in range(2))
    scores = [stepwise.score(*during(arrays, time)) for time in range(12)]
    np.testing.assert_allclose(scores, whole.score(*arrays), rtol=1e-3, atol=1e-4)
    # The loss's random fakes depend on the order of the rows.
    assert stepwise.update()["opt_feat_var"] == pytest.approx(whole.update()["opt_feat_var"], rel=1e-4)


def test_scores_are_standardised_as_in_training():
    bonus, arrays = ppo_db.make_bonus("count", Ring(), ENVS), ring_steps(20)
    first = bonus.score(*during(arrays, slice(0, 10)))
    assert bonus.standardised(first) == pytest.approx((first - first.mean()) / first.std())
    bonus.update()
    second = bonus.score(*during(arrays, slice(10, 20)))
    assert bonus.standardised((0.9 * first.mean() + second.mean()) / 1.9) == pytest.approx(0, abs=1e-9)


def test_atari_frames_are_scaled_from_the_first_steps():
    bonus = ppo_db.make_bonus("count", "Breakout", 2, **SMALL)
    ((_, arrays),) = rollouts(bonus.config.model_copy(update={"max_episode_steps": 3}), 1, 4)
    assert bonus.score(*arrays).shape == (4, 2)
    bonus.update()
    weights = bonus.get_state()["bonus_weights"]
    assert weights["scaling/mean"] == pytest.approx(arrays[0].mean(axis=(0, 1)), abs=0.01)
    assert np.ptp(weights["scaling/variance"]) == 0


def test_dicts_tuples_and_several_choices_come_in_the_vector_envs_forms():
    pair = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(-1, 1, (2, 2))])
    seen, taken = spaces.Dict(lamps=spaces.MultiBinary(2), pair=pair), spaces.MultiDiscrete([2, 3], start=[5, -1])
    envs = SyncVectorEnv([lambda: AnySpaces(seen, taken)] * ENVS)
    bonus = ppo_db.make_bonus("icm", envs, ENVS, **SMALL, input_scaling="none")
    before, after, actions = envs.reset(seed=0)[0], envs.reset(seed=9)[0], np.array([[5, -1], [6, 1], [5, 0]])

    def encoded(batch):
        return np.c_[batch["lamps"], np.eye(3)[batch["pair"][0] + 1], batch["pair"][1].reshape(ENVS, 4)]

    agent = ppo_db.Agent(bonus.config, env_spec(bonus.config, lambda: AnySpaces(seen, taken)))
    expected = agent.score(encoded(before), actions - [5, -1], encoded(after))
    assert bonus.score(before, actions, after, np.zeros(ENVS)) == pytest.approx(expected)
    with pytest.raises(ppo_db.UsageError, match=r"next_observations\['pair'\]\[0\] is missing"):
        bonus.score(before, actions, {"lamps": after["lamps"]}, np.zeros(ENVS))


def test_a_plug_in_class_takes_its_settings():
    bonus = ppo_db.make_bonus(AutoencoderBonus, Ring(), ENVS, **SMALL, code_width=3)
    bonus.score(*ring_steps(12))
    assert bonus.update()["rebuild_loss"] > 0
    assert bonus.get_state()["bonus_weights"]["bonus/squeeze/kernel"].shape == (128, 3)


def test_a_loss_that_reads_the_learners_returns_asks_for_them():
    bonus = ppo_db.make_bonus("cb", Ring(), ENVS, **SMALL)
    skip = np.zeros((12, ENVS), bool)
    skip[0, 1] = True
    bonus.score(*ring_steps(12), skip=skip)
    with pytest.raises(ppo_db.UsageError, match=r"Call update\(game_returns=array\)"):
        bonus.update()
    assert bonus.update(game_returns=np.where(skip, 1e6, 100.0))["cb_value_loss"] == pytest.approx(1e4, rel=0.1)


def test_the_wrapper_gives_cb_the_envs_own_returns(monkeypatch):
    envs = gymnasium.make_vec("CartPole-v1", 2, "sync", max_episode_steps=2)
    bonus = ppo_db.make_bonus("cb", envs, 2, **SMALL)
    given, update = [], bonus.update
    monkeypatch.setattr(bonus, "update", lambda **targets: given.append(targets["game_returns"]) or update(**targets))
    envs = ppo_db.BonusWrapper(envs, bonus, weight=1, update_every=4)
    envs.reset(seed=0)
    for _ in range(4):
        envs.step(np.zeros(2, int))
    assert given[0][:, 0] == pytest.approx([1.99, 1, 0, 1])  # The third step only resets the env.
    assert envs.terms["cb_value_loss"] > 0


class Ledger(gymnasium.Wrapper):
    """Works out for itself what a count of the episode's visits pays for its last step."""

    def __init__(self, env, key):
        super().__init__(env)
        self.key = key

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        self.visits = collections.Counter([] if self.key else [observation.tobytes()])
        return observation, info

    def step(self, action):
        observation, reward, *ended, info = self.env.step(action)
        state = info[self.key] if self.key else observation.tobytes()
        self.visits[state] += 1
        return observation, reward, *ended, info | {"pays": self.visits[state] ** -0.5, "earned": reward}


@pytest.mark.parametrize("key", ["", "name"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_wrapper_pays_for_true_final_observations_and_never_for_a_reset(mode, key):
    inner = SyncVectorEnv([lambda: Ledger(Ring(), key)] * ENVS, autoreset_mode=mode, copy=False)
    bonus = ppo_db.make_bonus("episodic-count", inner, ENVS, count_key=key, eager=True)
    envs = ppo_db.BonusWrapper(inner, bonus, weight=0.5, update_every=16)
    envs.reset(seed=0)
    ends = 0
    for time, actions in enumerate(np.random.default_rng(0).integers(3, size=(40, ENVS))):
        _, rewards, terminated, truncated, infos = envs.step(actions)
        pays, earned = (infos.get(name, 0) + infos.get("final_info", {}).get(name, 0) for name in ("pays", "earned"))
        assert infos["bonus"] == pytest.approx(pays)
        assert infos["_bonus"].tolist() == (infos["bonus"] > 0).tolist()
        assert rewards == pytest.approx(earned + infos["_bonus"] * 0.5 * bonus.standardised(infos["bonus"]))
        dones = terminated | truncated
        ends += dones.sum()
        if time == 20:
            envs.reset()
        elif dones.any() and (mode == AutoresetMode.DISABLED or time % 3 == 0):
            envs.reset(options={"reset_mask": dones})
    assert ends > 10 and (bonus.updates, bonus.pending_steps) == (2, 8)


def test_the_wrapper_hands_a_plug_in_its_info_values():
    inner = gymnasium.make_vec("ppo-db/Maze-v0", 2, "sync", step_limit=2)
    envs = ppo_db.BonusWrapper(inner, ppo_db.make_bonus(NewPlaces, inner, 2, eager=True))
    envs.reset(seed=0)
    paid = [envs.step(np.array([4, 4]))[-1]["bonus"] for _ in range(4)]
    np.testing.assert_allclose(paid, [[1, 2**-0.5], [0, 0], [0, 0], [5**-0.5, 6**-0.5]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({0: np.zeros((12, ENVS, 5))}, r"observations has shape \(12, 3, 5\), not \(12, 3, 2\)"),
        ({2: np.full((12, ENVS, 2), np.nan)}, "next_observations do not fit .* NaN"),
        ({1: np.full((12, ENVS), 3)}, "a value that the action space lacks"),
        ({1: np.full((12, ENVS), 0.5)}, "a value that the action space lacks"),
        ({3: np.zeros((ENVS, 12))}, r"dones has shape \(3, 12\). Give \(3,\) for one step"),
        ({3: np.full((12, ENVS), 0.3)}, "other values than true and false"),
        ({3: np.zeros((12, ENVS))}, "dones true at time-outs too"),
    ],
)
def test_wrong_arrays_are_refused_and_leave_no_trace(change, message):
    bonus, arrays = ppo_db.make_bonus("count", Ring(), ENVS), ring_steps(12)
    before = bonus.get_state()
    with pytest.raises(ppo_db.UsageError, match=message):
        bonus.score(*(dict(enumerate(arrays)) | change).values())
    np.testing.assert_equal(bonus.get_state(), before)


def test_wrong_calls_and_files_are_refused(tmp_path):
    bonus = ppo_db.make_bonus("count", Ring(), ENVS, count_key="side")
    ppo_db.make_bonus("count", Ring(), 2).save(tmp_path / "two.npz")
    ppo_db.make_bonus("count", "CartPole-v1", ENVS).save(tmp_path / "pole.npz")
    refusals = {
        "Call score first": bonus.update,
        "the info value 'side' is missing": lambda: bonus.score(*ring_steps(12)),
        "saved with num_envs 2, not 3": lambda: bonus.load(tmp_path / "two.npz"),
        "other spaces": lambda: bonus.load(tmp_path / "pole.npz"),
        "not a saved bonus": lambda: bonus.load(STORED_RUNS / "ppo/model.npz"),
        "cannot write": lambda: bonus.save(tmp_path),
        "Did you mean db-episodic": lambda: ppo_db.make_bonus("db-episodc", Ring(), 1),
        "ent_coeff is a setting of ppo-db's own learner": lambda: ppo_db.make_bonus("db", Ring(), 1, ent_coeff=1),
        "num_envs cannot be 0": lambda: ppo_db.make_bonus("db", Ring(), 0),
        "the vector env has 2": lambda: ppo_db.make_bonus("db", SyncVectorEnv([Ring] * 2), 4),
        "not one for 2 envs": lambda: ppo_db.BonusWrapper(SyncVectorEnv([Ring] * 2), bonus),
    }
    for message, call in refusals.items():
        with pytest.raises(ppo_db.UsageError, match=message):
            call()


def test_settings_are_checked_before_tensorflow_loads():
    program = """
import sys, ppo_db
try:
    ppo_db.make_bonus("db", "CartPole-v1", 4, loss_kl_wieght=1)
except ppo_db.UsageError as error:
    print(error, "tensorflow" in sys.modules)
"""
    assert run(sys.executable, "-c", program).stdout.endswith("Did you mean loss_kl_weight? False\n")
