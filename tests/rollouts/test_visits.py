"""Coverage, and the periods from which maps are drawn."""

import collections

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppo_db
from ppo_db_envs.infos import as_numbers
from ppo_db_rollouts import visits
from ppo_db_rollouts.visits import Tally, Visits, periods_of
from tests.support import TINY_CARTPOLE, read_rows


@given(st.integers(0, 99), st.integers(1, 60), st.integers(10, 300))
def test_merged_periods_lose_nothing_and_stay_within_their_limits(seed, updates, most_rows):
    rng, log, expected = np.random.default_rng(seed), Visits(), collections.defaultdict(lambda: np.zeros(4))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(visits, "MOST_ROWS", most_rows)
        for update in range(updates):
            places, amounts = rng.integers(4, size=(6, 2)), np.c_[np.ones(6), rng.integers(9, size=(6, 3))]
            for place, amount in zip(places.tolist(), amounts, strict=True):
                expected[tuple(place)] += amount
            log.add(Tally.of(places, amounts), 6 * update, 6 * update + 6)
            log.set_state(log.get_state())
    state = log.get_state()
    periods = periods_of(state)
    assert len(periods) <= 32 and (len(periods) == 1 or len(state["periods"]["places"]) <= most_rows)
    assert [0, *(one.last_step for one in periods)] == [*(one.first_step for one in periods), 6 * updates]
    numbers, sums = Tally.joined([Tally(one.places, one.sums) for one in periods])
    np.testing.assert_equal(dict(zip(map(tuple, state["values"][numbers].tolist()), sums, strict=True)), dict(expected))
    assert state["counts"].tolist() == sums[:, 0].tolist()


class WithInfo(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.steps = 0

    def step(self, action):
        self.steps += 1
        *outcome, _ = self.env.step(action)
        return *outcome, {"id": 2**60 + self.steps % 50, "speed": 1.0 if self.steps < 40 else "n/a"}


WITH_INFO = TINY_CARTPOLE | {"wrapper": "tests.rollouts.test_visits:WithInfo", "num_timesteps": 128, "quiet": True}


def test_very_large_ids_are_counted_apart(tmp_path):
    ppo_db.train(tmp_path, **WITH_INFO, coverage_key="id")
    assert read_rows(tmp_path / "progress.csv")[-1]["coverage"] == "50"


@pytest.mark.parametrize(
    "kind", [int, np.int64, np.uint64, lambda n: (1, n), lambda n: np.array([1, n]), lambda n: n << 20]
)
def test_very_large_numbers_of_any_type_stay_different(kind):
    assert len({as_numbers(kind(2**60 + offset)).tobytes() for offset in range(50)}) == 50
    assert as_numbers(kind(5)).tolist() == np.float64(kind(5)).tolist()


def test_a_logged_value_that_turns_into_text_stops_the_run(tmp_path):
    with pytest.raises(ppo_db.TrainingFailure, match="the info value 'speed' is 'n/a'"):
        ppo_db.train(tmp_path, **WITH_INFO, info_keys="speed")
