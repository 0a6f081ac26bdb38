"""The log of a run that reads a dataset shows what the dataset itself scores."""

import numpy as np
import pytest

import ppo_db
from ppo_db.datasets.demonstrations import Demonstrations, StoredEpisode
from ppo_db_envs.spec import ObservationSpec
from tests.imitation.datasets import dataset
from tests.support import TINY_CARTPOLE


@pytest.mark.parametrize(
    "settings",
    [{"algo": "bc", "rounds_per_update": 1, "eval_every": 0}, TINY_CARTPOLE | {"bonus": "gail", "nepochs": 1}],
    ids=["bc", "gail"],
)
def test_the_log_shows_the_datasets_score(settings, tmp_path):
    def paying_its_seed(episode):
        return episode._replace(rewards=[-float(episode.seed)] * 5)

    demos = dataset(tmp_path / "demos", "Pendulum-v1", episodes=4, steps=5, edit=paying_its_seed)
    ppo_db.train(tmp_path / "run", **settings | {"env": "Pendulum-v1"}, demos=demos, num_timesteps=1, eager=True)
    expected = "Dataset  20 steps in 4 episodes, with a mean score of -7.50 (from -15.00 to 0.00)"
    assert expected in (tmp_path / "run/log.txt").read_text()


def test_a_dataset_without_rewards_has_no_score():
    episode = StoredEpisode(np.zeros((3, 1), np.float32), np.zeros(2), np.full(2, np.nan), True)
    assert Demonstrations.of(ObservationSpec((1,)), [episode]).summary().endswith("whose scores are not stored")
