"""In a zero-sum game the team's score cannot rank models."""

from gymnasium import spaces
from pettingzoo import ParallelEnv

import ppo_db
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.model import SavedModel
from ppo_db_envs import JointEnv
from tests.support import TINY_CARTPOLE


class Pennies(ParallelEnv):
    metadata = {}  # noqa: RUF012
    possible_agents = ("even", "odd")

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        won = 1.0 if actions["even"] == actions["odd"] else -1.0
        seen, ends, cuts = (dict.fromkeys(self.agents, value) for value in (0, True, False))
        return seen, {"even": won, "odd": -won}, ends, cuts, {}


def test_the_best_model_is_the_last_one_evaluated_and_is_not_recommended(tmp_path):
    settings = TINY_CARTPOLE | {"env": lambda: JointEnv(Pennies()), "algo": "ippo", "workers": 0, "eager": True}
    ppo_db.train(tmp_path, **settings, num_timesteps=96, eval_every=1, eval_episodes=2)
    best = SavedModel.read(RunFolder(tmp_path).best_model)
    assert (best.steps, best.score) == (96, 0)
    later = SavedModel(best.config, best.spec, 128, {})
    assert "best.npz" not in later.describe(tmp_path)
