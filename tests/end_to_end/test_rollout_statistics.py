"""Info columns, coverage and saved rollouts, against a recount from the saved rollouts themselves."""

import collections

import numpy as np
import pytest

import ppo_db
from ppo_db.storage.archive import read_archive
from tests.support import TINY_CARTPOLE, TINY_MAZE, assert_documented, assert_same_run, read_rows, rewound

SETTINGS = TINY_MAZE | {"bonus": "rnd", "warmup_steps": 200, "info_keys": "tv, position", "save_rollouts": 1}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return ppo_db.train(tmp_path_factory.mktemp("maze"), **SETTINGS, num_timesteps=128, checkpoint_every=2).folder


def positions(observations):
    """A maze shows its row and then its column, one-hot."""
    return np.stack([observations[..., 15:30].argmax(axis=-1), observations[..., :15].argmax(axis=-1)], axis=-1)


def test_the_columns_and_visits_equal_a_recount_without_the_warm_up(run):
    visits, last_places = collections.Counter(), []
    for rollout, row in zip(ppo_db.load_rollouts(run), read_rows(run / "progress.csv"), strict=True):
        places = positions(rollout.next_observations)
        visits.update(map(tuple, places.reshape(-1, 2).tolist()))
        last_places += places.swapaxes(0, 1)[rollout.truncated.T].tolist()
        assert (rollout.update, rollout.steps) == (int(row["n_updates"]), int(row["tcount"]))
        assert int(row["coverage"]) == len(visits)
        assert float(row["info_tv"]) == (rollout.actions == 4).mean()
        assert float(row["info_position_1"]) == places[..., 1].mean()
        assert float(row["bonus_mean"]) == pytest.approx(rollout.bonus.mean())
        assert float(row["vpredmean_game"]) == pytest.approx(rollout.values[..., 1].mean(), abs=1e-6)
    saved = read_archive(run / "visits.npz")
    assert dict(zip(map(tuple, saved["values"].tolist()), saved["counts"], strict=True)) == visits
    episodes = read_rows(run / "monitor.csv")
    assert [[float(row[f"info_position_{axis}"]) for axis in range(2)] for row in episodes] == last_places != []
    assert_documented(run)


def test_workers_and_a_resume_count_the_same(run, tmp_path):
    broken = rewound(run, tmp_path / "broken")
    ppo_db.train(broken, resume=True, workers=2, save_rollouts=4)
    assert_same_run(run, broken)
    assert [rollout.update for rollout in ppo_db.load_rollouts(broken)] == [1, 2, 4]
    np.testing.assert_equal(read_archive(broken / "visits.npz"), read_archive(run / "visits.npz"))


def test_a_key_of_the_last_step_and_text_as_coverage(tmp_path):
    settings = TINY_CARTPOLE | {"env": "tests.toys:Ring-v0", "info_keys": "won", "coverage_key": "name"}
    ppo_db.train(tmp_path, **settings, num_timesteps=32)
    (row,), episodes = read_rows(tmp_path / "progress.csv"), read_rows(tmp_path / "monitor.csv")
    assert float(row["info_won"]) == pytest.approx(np.mean([float(episode["info_won"]) for episode in episodes]))
    assert [float(episode["info_won"]) for episode in episodes] == [float(episode["r"]) for episode in episodes]
    assert row["coverage"] == "2"
    with pytest.raises(ppo_db.UsageError, match="--save-rollouts"):
        ppo_db.load_rollouts(tmp_path)


def test_a_plug_ins_column_gets_a_prefix_if_ours_has_its_name(tmp_path):
    plug_in = {"bonus": "tests.release.plugin:Squatter", "tau": 0, "bonus.episodic": True, "episodic": "first-visit"}
    ppo_db.train(tmp_path, **TINY_MAZE, **plug_in, num_timesteps=32)
    (row,) = read_rows(tmp_path / "progress.csv")
    assert float(row["bonus.coverage"]) == 1 < int(row["coverage"])
    assert 0 < float(row["bonus_mean"]) < 1
