import shutil

import numpy as np
import pytest
import tomli_w

import ppo_db
from ppo_db.compute.communicator import Communicator
from ppo_db.learners.on_policy.rewards import RewardStreams
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import plan_tasks
from ppo_db_rollouts import Trajectory
from tests.release.folders import FIRST
from tests.support import TINY_ATARI, TINY_CARTPOLE, read_rows

ONE_EAGER_STEP = {"nepochs": 1, "nminibatches": 1, "eager": True}


def test_rnds_two_streams_have_their_own_discounts_ends_and_weights():
    config = ppo_db.configure(preset="rnd", gamma=0.5, ext_gamma=0.25, gae_lambda=1, norm_rew=False)
    trajectory = Trajectory(
        store=None,
        actions=None,
        log_probs=None,
        values=np.array([[[0, 0], [0, 0], [0, 0], [8, 4]]]),
        game_rewards=np.array([[30, 0, -7]]),
        starts=np.array([[True, True, False, False]]),
        end_values=np.zeros((1, 3, 2)),
        memory=None,
    )
    estimates = RewardStreams(config, 1, Communicator()).estimate(trajectory, np.array([[1.0, 2, 4]]))
    assert estimates.returns[0].T.tolist() == [[4, 6, 8], [1, 0, 0]]
    assert estimates.advantages.tolist() == [[6, 6, 8]]


def test_annealing_keeps_its_own_schedule(tmp_path):
    ppo_db.train(tmp_path, **TINY_CARTPOLE, lr=1e-3, anneal_steps=320, num_timesteps=96, adv_scope="minibatch")
    assert [float(row["lr"]) for row in read_rows(tmp_path / "progress.csv")] == pytest.approx([1e-3, 9e-4, 8e-4])


def estimates_of(streams, bonus=0.0, game_rewards=0.0):
    """Of 4 steps of 2 envs, whose critic says 0."""
    heads = len(streams.streams)
    rewards, starts = np.zeros((2, 4)) + game_rewards, np.zeros((2, 5), bool)
    trajectory = Trajectory(None, None, None, np.zeros((2, 5, heads)), rewards, starts, np.zeros((2, 4, heads)), None)
    return streams.estimate(trajectory, np.zeros((2, 4)) + bonus)


def streams_of(**settings):
    return RewardStreams(ppo_db.configure(env="CartPole-v1", **settings), 2, Communicator())


@pytest.mark.parametrize(("settings", "scaled"), [({}, 10), ({"reward_bound": 0}, 44.7)])
def test_a_first_sparse_reward_is_bounded(settings, scaled):
    streams = streams_of(**settings)
    for _ in range(249):
        estimates_of(streams)
    first = estimates_of(streams, game_rewards=[[0, 0, 0, 0.5], [0, 0, 0, 0]])
    assert first.returns[0, 3, 0] == pytest.approx(scaled, abs=0.05)  # √2000 without the bound.


@pytest.mark.parametrize(("settings", "least", "most"), [({}, 0.9, 1.1), ({"scale_momentum": 1}, 0, 0.02)])
def test_the_bonuss_scale_forgets_its_first_update(settings, least, most):
    streams, bonus = streams_of(bonus="rnd", gamma=0, **settings), np.array([[0.0], [2.0]])
    estimates_of(streams, 1000 * bonus)
    for _ in range(200):
        columns = estimates_of(streams, bonus).columns
    assert least < columns["DB_rew_norm"] < most


def test_a_standardised_bonus_is_centred_and_scaled_by_fading_moments():
    streams = streams_of(bonus="e3b", gamma=0, norm_rew=False, int_coeff=2, scale_momentum=0.5)
    assert estimates_of(streams, [[1.0], [3.0]]).returns[:, 0, 0] == pytest.approx([-2, 2])
    # With weights 1/6, 1/6 and 2/3 on 1, 3 and 5, the mean is 4 and the variance 7/3.
    assert estimates_of(streams, 5.0, game_rewards=1).returns[0, 0, 0] == pytest.approx(1 + 2 / (7 / 3) ** 0.5)


def test_each_stream_logs_its_own_values_and_advantages():
    columns = estimates_of(streams_of(bonus="rnd", gamma=0, norm_rew=False, norm_ext_rew=False), [[1], [3]], 7).columns
    assert [columns[name] for name in ("advmean_bonus", "advstd_bonus", "ev_bonus")] == [2, 1, 0]
    assert [columns[name] for name in ("advmean_game", "advstd_game", "ev_game")] == [7, 0, None]


@pytest.mark.parametrize(
    "settings",
    [TINY_CARTPOLE | {"bonus": "rnd"}, pytest.param(TINY_ATARI | {"preset": "rnd"}, marks=pytest.mark.exhaustive)],
    ids=["vectors", "atari"],
)
def test_game_rewards_change_no_weight_of_a_reward_free_run(settings, monkeypatch):
    def weights_after_training(reward, ext_coeff=0):
        config = ppo_db.configure(**settings | ONE_EAGER_STEP, ext_coeff=ext_coeff, warmup_steps=2)
        with ppo_db.make_envs(config) as envs:
            agent = ppo_db.Agent(config, envs.spec)
            rollout = ppo_db.Rollout(envs, agent.actor, config.rollout_steps)
            collect = rollout.collect

            def collect_with_other_rewards(*arguments):
                trajectory = collect(*arguments)
                trajectory.game_rewards[:, ::2] = reward
                return trajectory

            monkeypatch.setattr(rollout, "collect", collect_with_other_rewards)
            ppo_db.PpoOptimizer(agent, rollout).step()
        return agent.get_state()

    reward_free = weights_after_training(1)
    np.testing.assert_equal(weights_after_training(-1), reward_free)
    rewarded = weights_after_training(1, ext_coeff=1)
    assert not all(np.array_equal(rewarded[name], reward_free[name]) for name in rewarded)


def new_seed_of_a_stored_study(folder):
    shutil.copytree(FIRST / "two-ranks", folder / "CartPole-v1/clean/mine-0")
    names = "bonus ext_coeff max_episode_steps total_envs nsteps_per_seg scaling_steps nepochs nminibatches"
    stored = ppo_db.configure(FIRST / "two-ranks/config.toml", trust=True)
    entry = stored.model_dump(include=set(names.split())) | {"bonus_settings": stored.stored()["bonus_settings"]}
    study = {"games": ["CartPole-v1"], "bonuses": ["mine"], "seeds": [0, 1], "bonus": {"mine": entry}}
    (folder / "study.toml").write_text(tomli_w.dumps(study))
    return plan_tasks(read_study(str(folder / "study.toml")), folder)[1].config


@pytest.mark.parametrize(
    "config_in",
    [
        lambda _: ppo_db.configure(FIRST / "two-ranks/config.toml", trust=True),
        new_seed_of_a_stored_study,
        lambda _: ppo_db.Config(two_streams=True, ext_coeff=0),
    ],
    ids=["a stored config", "a stored study", "Config"],
)
def test_no_way_to_make_a_config_lets_unweighted_game_rewards_reach_the_critic(config_in, tmp_path):
    config = config_in(tmp_path)
    assert (config.two_streams, config.ext_coeff) == (True, 0)
    estimates = estimates_of(RewardStreams(config, 2, Communicator()), game_rewards=1)
    assert (estimates.returns[..., 1] == 0).all()


@pytest.mark.parametrize(("cb_game_rewards", "learned"), [(True, 1), (False, 0)])
def test_a_bonus_that_learns_from_game_rewards_gets_a_value_head_for_them(cb_game_rewards, learned):
    settings = {"two_streams": True, "ext_coeff": 0, "gamma": 0, "ext_gamma": 0, "norm_ext_rew": False}
    estimates = estimates_of(streams_of(bonus="cb", cb_game_rewards=cb_game_rewards, **settings), game_rewards=1)
    assert (estimates.returns[..., 1] == learned).all()
