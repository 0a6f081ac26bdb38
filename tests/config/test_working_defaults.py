"""The values with which a method learns a task of the manual are its defaults there."""

from statistics import fmean

import pytest

import ppo_db
from tests.support import TINY_REPLAY, read_rows

MULTI_ROOM = "MiniGrid-MultiRoom-N4-S5-v1"
SPARSE, DENSE = (5, 20_000, 0.125), (3, 100_000, 0.5)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"env": MULTI_ROOM, "bonus": "db-episodic"}, SPARSE),
        ({"env": MULTI_ROOM, "bonus": "db-episodic", "bonus_recipe": False}, SPARSE),
        ({"env": MULTI_ROOM, "preset": "minigrid"}, SPARSE),
        ({"env": MULTI_ROOM}, SPARSE),
        ({"env": MULTI_ROOM, "algo": "pal", "bonus": "rnd"}, SPARSE),
        ({"env": "ppo-db/Maze-v0", "bonus": "db-episodic"}, SPARSE),
        ({"env": "ppo-db/Maze-v0", "bonus": "db-episodic", "bonus_recipe": False}, DENSE),
        ({"env": "ppo-db/Maze-v0"}, DENSE),
    ],
)
def test_q_learning_has_long_targets_and_a_small_replay_where_rewards_are_sparse(settings, expected):
    own = ppo_db.configure(**{"algo": "dqn"} | settings).learner_settings
    assert (own.n_step, own.replay_size, own.replay_ratio) == expected


@pytest.mark.parametrize(
    ("env", "algo", "expected"),
    [("CartPole-v1", "dqn", (3, 50_000)), ("CartPole-v1", "c51", (3, 50_000)), ("Pong", "dqn", (1, 0))],
)
def test_dqn_on_vectors_has_targets_of_three_steps_and_a_falling_rate(env, algo, expected):
    own = ppo_db.configure(env=env, algo=algo).learner_settings
    assert (own.n_step, own.lr_cycle) == expected


@pytest.mark.parametrize(
    ("settings", "shares"), [({}, [1, 0.75, 0.5, 0.25, 1, 0.75]), ({"anneal_steps": 160}, [1, 0.9, 0.8, 0.7, 0.6, 0.5])]
)
def test_the_learning_rate_falls_in_cycles_that_a_resume_for_more_steps_continues(settings, shares, tmp_path):
    tiny = TINY_REPLAY | {"env": "CartPole-v1", "algo": "dqn", "learning_starts": 95, "eager": True}
    ppo_db.train(tmp_path, **tiny, **settings, lr=0.01, lr_cycle=64, num_timesteps=48)
    ppo_db.train(tmp_path, resume=True, num_timesteps=96)
    assert [100 * float(row["lr"]) for row in read_rows(tmp_path / "progress.csv")] == pytest.approx(shares)


@pytest.mark.exhaustive
def test_the_last_model_of_dqn_balances_the_pole_in_four_of_five_seeds(tmp_path):
    def score(seed):
        run = ppo_db.train(tmp_path / str(seed), env="CartPole-v1", algo="dqn", seed=seed)
        return fmean(episode.score for episode in ppo_db.evaluate(ppo_db.load_agent(run), 20, greedy=True))

    assert sorted(map(score, range(1, 6)))[1] >= 450


def test_a_hierarchy_on_reacher_knows_the_position_and_pays_for_its_actions():
    own = ppo_db.configure(env="Reacher-v5", algo="hierarchical-ppo").learner_settings
    assert (own.position, own.control_cost) == ((8, 9), 0.3)
    with pytest.raises(ppo_db.UsageError, match="Say which numbers"):
        ppo_db.configure(env="Reacher-v5", algo="hierarchical-ppo", wrapper="FrameStackObservation(2)")
