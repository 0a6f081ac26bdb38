import numpy as np
import pytest

import ppo_db
from ppo_db.learners.on_policy.rewards import RewardStreams
from ppo_db.runtime.communicator import Communicator
from ppo_db_rollouts import Trajectory
from tests.support import TINY_CARTPOLE, read_rows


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
