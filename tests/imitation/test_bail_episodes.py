"""BAIL keeps all of an expert's play, and not only the steps at which its envelope happens to fit best."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ppo_db
from ppo_db.learners.offline.bail import steps_of_good_episodes
from tests.imitation.datasets import dataset
from tests.support import read_rows


class Climb(gymnasium.Env):
    """Action 1 climbs three steps, each at a cost that varies by chance. At the top, action 0 stays there for free."""

    observation_space, action_space = spaces.Box(0, 3, (1,), np.float32), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height, self.steps = 0, 0
        return np.float32([0]), {}

    def step(self, action):
        reward = -self.np_random.uniform(1, 2) if self.height < 3 else 0.0
        self.height, self.steps = (self.height + int(action)) % 4, self.steps + 1
        return np.float32([self.height]), reward, self.steps == 20, False, {}


def test_an_episode_is_kept_whole_if_most_of_it_is_as_good_as_the_best_steps():
    values = np.tile([-90.0, -40, 0, 0, 0], 3)  # Two steps on the way to a goal, and three at it
    shortfalls = np.array([[30, 20, 1, 1, 1], [99, 99, 99, 1, 1], [10, 40, 3, 3, 3]]).ravel()
    kept = steps_of_good_episodes(values - shortfalls, values, np.repeat([0, 2, 3], 5), 0.25)
    assert kept.tolist() == [0, 1, 2, 3, 4, 10, 11, 12, 13, 14]


@pytest.mark.parametrize(("settings", "arrives"), [({}, True), ({"keep_good_episodes": False}, False)])
def test_bail_learns_the_way_to_the_goal_from_an_expert(settings, arrives, tmp_path, monkeypatch):
    monkeypatch.setattr("ppo_db.learners.offline.envelope._MOST_VALIDATIONS", 4)
    demos = dataset(tmp_path / "demos", Climb(), lambda seen: int(seen[0] < 3), episodes=10, steps=20)
    small = {"hidden": "16", "lr": 0.02, "num_timesteps": 25_600}
    run = ppo_db.train(tmp_path / "run", env=Climb, algo="bail", demos=demos, **small, **settings)
    assert (float(read_rows(run.folder / "eval.csv")[-1]["score"]) > -6) == arrives  # Three steps cost at most 6.
