"""Envs that draw from generators which their `reset` does not seed."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ppo_db
from ppo_db.jobs.request import checked_request
from ppo_db_envs import InProcessVecEnv, JointEnv
from tests.composite.teams import Solo
from tests.support import TINY_CARTPOLE, assert_same_run, rewound


class Sampler(gymnasium.Env):
    """Shows a number from the generator that `source` names. Its `reset` seeds none of them."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, source="shared space"):
        self.source, self.goals, self.rng = source, spaces.Dict(goal=spaces.Box(0, 1, (1,))), np.random.default_rng()

    def reset(self, *, seed=None, options=None):
        return self.draw(), {}

    def step(self, action):
        shown = self.draw()
        return shown, float(shown[0] * action), shown[0] < 0.1, False, {}

    def draw(self):
        return {
            "shared space": self.observation_space.sample,
            "nested space": lambda: self.goals.sample()["goal"],
            "np_random": lambda: self.np_random.random(1, np.float32),
            "own": lambda: self.rng.random(1, np.float32),
        }[self.source]()


class Slips(gymnasium.ActionWrapper):
    def action(self, action):
        return self.action_space.sample()


gymnasium.register("Sampler-v0", Sampler)
SAMPLER = TINY_CARTPOLE | {"env": f"{__name__}:Sampler-v0"}


@pytest.mark.parametrize(
    "factory",
    [
        Sampler,
        lambda: Sampler("nested space"),
        lambda: Sampler("np_random"),
        lambda: Slips(gymnasium.make("CartPole-v1")),
        lambda: JointEnv(Solo("Sampler-v0")),
    ],
    ids=["shared space", "nested space", "np_random", "wrapper", "team"],
)
def test_an_env_plays_by_its_seed_alone_whatever_its_neighbours(factory):
    def play(seeds):
        with InProcessVecEnv(factory, len(seeds)) as envs:
            envs.reset(seeds)
            actions = np.zeros((len(seeds), *envs.spec.action.shape), int)
            return [envs.step(actions).observations[0].tolist() for _ in range(30)]

    assert play([1]) == play([1, 2]) != play([2])


def test_a_run_on_an_env_that_samples_its_space_resumes_exactly(tmp_path):
    whole = ppo_db.train(tmp_path / "whole", **SAMPLER, eager=True, num_timesteps=64, checkpoint_every=1).folder
    ppo_db.train(rewound(whole, tmp_path / "broken"), resume=True)
    assert_same_run(whole, tmp_path / "broken")


@pytest.mark.parametrize(("source", "warnings"), [("shared space", 0), ("own", 1)])
def test_only_a_generator_that_cannot_be_seeded_gets_a_warning(source, warnings):
    request = checked_request(None, None, SAMPLER | {"env_kwargs": {"source": source}})
    assert ["plays differently with the same seed" in warning for warning in request.warnings] == [True] * warnings
