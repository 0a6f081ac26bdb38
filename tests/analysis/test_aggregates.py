import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ppo_db.analysis.results.aggregates import (
    interquartile_mean,
    mean_estimate,
    probability_of_improvement,
    reference_scores,
)
from ppo_db.config.variants import game_name
from ppo_db_envs.atari.games import single_player_games
from tests.support import DATA

RLIABLE = json.loads((DATA / "rliable.json").read_text())["cases"]

seeds = st.lists(st.integers(-5, 5), min_size=1, max_size=4).map(lambda scores: np.array(scores, float))


def assert_matches(ours, expected):
    """The value is exact. An interval is random in both programs, so its ends may differ by 5% of its width."""
    value, low, high = expected
    assert ours.value == pytest.approx(value, abs=1e-12)
    assert (ours.low, ours.high) == pytest.approx((low, high), abs=0.05 * (high - low))


@pytest.mark.parametrize("case", RLIABLE)
def test_aggregates_match_rliable(case):
    ours, theirs = list(np.transpose(case["ours"])), list(np.transpose(case["theirs"]))
    assert_matches(interquartile_mean(ours), case["iqm"])
    assert_matches(probability_of_improvement(ours, theirs), case["improvement"])


@given(st.lists(seeds, min_size=1, max_size=4))
def test_interquartile_mean_is_a_trimmed_mean_of_all_runs(games):
    estimate = interquartile_mean(games)
    assert estimate.value == pytest.approx(stats.trim_mean(np.concatenate(games), 0.25))
    assert (estimate.low is None) == any(len(game) == 1 for game in games)


@given(st.lists(st.tuples(seeds, seeds), min_size=1, max_size=3))
def test_probability_of_improvement_counts_pairs(games):
    shares = [np.mean([(a > b) + (a == b) / 2 for a, b in itertools.product(*game)]) for game in games]
    assert probability_of_improvement(*zip(*games, strict=True)).value == pytest.approx(np.mean(shares))


def test_the_bootstrap_never_mixes_games():
    assert interquartile_mean([np.zeros(3), np.full(3, 10.0)]) == (5.0, 5.0, 5.0)


def test_the_interval_of_a_mean_is_students():
    assert mean_estimate([1, 2, 3, 4, 5]) == pytest.approx((3, 1.036757, 4.963243))
    assert mean_estimate([7]) == (7, None, None)


def test_every_reference_score_belongs_to_a_game():
    assert len(reference_scores()) == 57
    assert reference_scores().keys() <= {game_name(game.env_id) for game in single_player_games()}
    assert reference_scores()["UpNDown"] == (533.4, 11693.2)
