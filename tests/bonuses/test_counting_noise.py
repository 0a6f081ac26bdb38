"""A count of values that never repeat is named before training, also if the noise consists of whole numbers."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import ppo_db
from ppo_db.config.environment import env_factory
from ppo_db.jobs.probing import probe_env


class Static(gymnasium.Env):
    """Shows four random bytes."""

    observation_space, action_space = spaces.Box(0, 255, (4,), np.uint8), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        shown = self.np_random.integers(256, size=4, dtype=np.uint8)
        return shown, 0.0, False, False, {"shown": shown, "room": 1}


class Clock(Static):
    """Shows the time, which repeats only from one episode to the next."""

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.step(0)[0], {}

    def step(self, action):
        self.time += 1
        return np.array([self.time], np.uint32).view(np.uint8), 0.0, False, False, {}


def warnings_of(env, bonus, resumes=False, **settings):
    config = ppo_db.configure(env=env, bonus=bonus, **settings)
    return probe_env(config, env_factory(config, given=env), 4, resumes=resumes)


@pytest.mark.parametrize(
    ("env", "settings"), [(Static, {}), (Static, {"count_key": "shown"}), ("Breakout", {"box_noise": True})]
)
def test_a_count_of_noise_is_refused(env, settings):
    with pytest.raises(ppo_db.UsageError, match=r"count counts exact repeats, but .* is noisy and never repeats"):
        warnings_of(env, "count", **settings)


def test_a_run_that_has_begun_goes_on_with_a_warning():
    (warning,) = warnings_of(Static, "count", resumes=True)
    assert warning.endswith("is noisy and never repeats.")


def test_a_bonus_that_is_more_than_a_count_gets_a_warning():
    (warning,) = warnings_of(Static, "noveld")
    assert "is noisy and never repeats. Its episodic count is thus always 1" in warning


@pytest.mark.parametrize(("env", "settings"), [(Static, {"count_key": "room"}), (Clock, {}), ("Solaris", {})])
def test_a_quiet_key_and_a_game_of_many_states_may_be_counted(env, settings):
    assert warnings_of(env, "count", **settings) == []


@pytest.mark.parametrize(("values", "warnings"), [(256, 1), (2, 0)])
def test_a_bonus_for_another_learner_warns_once_if_its_steps_never_repeat(values, warnings, recwarn):
    bonus, rng = ppo_db.make_bonus("count", Static(), 2), np.random.default_rng(0)
    for _ in range(4):
        seen = rng.integers(values, size=(251, 2, 4), dtype=np.uint8)
        bonus.reset()
        bonus.score(seen[:-1], np.zeros((250, 2), int), seen[1:], np.zeros((250, 2), bool))
    assert sum("only 0 of its first 1,000 observations were repeats" in str(one.message) for one in recwarn) == warnings
