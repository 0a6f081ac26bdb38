"""BAIL keeps all of an expert's play, and not only the steps at which its envelope happens to fit best."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ppo_db
from ppo_db.learners.offline.bail import steps_of_good_episodes
from ppo_db.storage.archive import read_archive
from tests.imitation.datasets import dataset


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


@pytest.mark.parametrize(
    ("settings", "kept"), [({}, 200), pytest.param({"keep_good_episodes": False}, 50, marks=pytest.mark.exhaustive)]
)
def test_bail_clones_every_step_of_an_expert(settings, kept, tmp_path, monkeypatch):
    monkeypatch.setattr("ppo_db.learners.offline.envelope._MOST_VALIDATIONS", 2)
    demos = dataset(tmp_path / "demos", Climb(), lambda seen: int(seen[0] < 3), episodes=10, steps=20)
    small = {"hidden": "16", "held_out": 0, "rounds_per_update": 1, "eval_every": 0, "num_timesteps": 1}
    run = ppo_db.train(tmp_path / "run", env=Climb, algo="bail", demos=demos, **small, **settings)
    assert len(read_archive(max((run.folder / "checkpoints").iterdir()))["optimizer"]["rows"]) == kept
