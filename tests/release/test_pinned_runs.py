"""Runs that 0.1.0 stored go on as it would have continued them. These tests stay for good."""

import gzip
import json
import shutil
import sys

import pytest
import tomli_w

import ppo_db
from ppo_db.cli.main import main
from ppo_db.storage.folder import RunFolder
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import plan_tasks
from tests.release.figures import figures_of
from tests.release.runs import RANKS, RUNS, UPDATES_AFTER, UPDATES_BEFORE, continue_, steps_after
from tests.support import DATA, MPIEXEC, run

RELEASE = DATA / "release-0.1.0"
PINNED = json.loads(gzip.decompress((RELEASE / "figures.json.gz").read_bytes()))
TOLERANCE = {"rel": 2e-3, "abs": 1e-4}
"""That of the parity test's second update. Other CPUs add in another order."""


def numbers(row, columns):
    return {name: float(row[name]) for name in columns if row[name]}


def assert_as_pinned(folder, name):
    ours, pinned = figures_of(folder), PINNED[name]
    for table, rows in pinned["tables"].items():
        for row, own in zip(rows, ours["tables"][table], strict=True):
            assert numbers(own, row) == pytest.approx(numbers(row, row), **TOLERANCE)
    assert ours["norms"] == pytest.approx(pinned["norms"], **TOLERANCE)
    assert pinned["layout"].items() <= ours["layout"].items()


@pytest.mark.parametrize("name", RUNS)
def test_a_released_run_continues_with_the_releases_numbers(name, tmp_path):
    folder = shutil.copytree(RELEASE / name, tmp_path / name)
    if RANKS[name] == 1:
        continue_(tmp_path, name)
    else:
        result = run(
            *MPIEXEC, "-n", RANKS[name], sys.executable, "-m", "tests.release.runs", "continue", tmp_path, name
        )
        assert result.returncode == 0, result.stderr
    assert_as_pinned(folder, name)


@pytest.mark.parametrize("name", ["plug-in", "db"])
def test_a_released_config_file_gives_the_releases_run(name, tmp_path):
    steps = steps_after(name, UPDATES_BEFORE + UPDATES_AFTER)
    ppo_db.train(tmp_path, config=RELEASE / name / "config.toml", num_timesteps=steps)
    assert_as_pinned(tmp_path, name)


def test_released_models_load_and_released_runs_are_read():
    assert ppo_db.load_agent(RELEASE / "plug-in").bonus.memory.kernel.shape == (6, 3)
    (best,) = [row for row in PINNED["ppo"]["tables"]["eval.csv"] if row["n_updates"] == str(UPDATES_BEFORE)]
    played = ppo_db.evaluate(ppo_db.load_agent(RELEASE / "ppo"), 2)
    assert sum(episode.score for episode in played) / 2 == float(best["score"])
    assert sorted(ppo_db.load_runs(RELEASE).summary.steps) == [0] * 7 + [128] * 9


def test_a_study_takes_up_a_run_that_it_began_under_the_old_defaults(tmp_path):
    settings = RUNS["a2c"] | {"num_timesteps": steps_after("a2c", UPDATES_BEFORE + UPDATES_AFTER)}
    study = {"games": [settings.pop("env")], "bonuses": ["none"], "settings": settings}
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study))
    folder = shutil.copytree(RELEASE / "a2c", tmp_path / "out/CartPole-v1/clean/none-0")
    assert main(["sweep", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 0
    assert_as_pinned(folder, "a2c")


def test_a_study_on_minigrid_keeps_the_one_lump_that_it_began_with(tmp_path):
    study = tmp_path / "study.toml"
    study.write_text('games = ["MiniGrid-Empty-5x5-v0"]\nbonuses = ["none"]\nseeds = [0, 1]\n')
    assert [task.config.nlumps for task in plan_tasks(read_study(str(study)), tmp_path / "new")] == [2, 2]
    begun = RunFolder(shutil.copytree(RELEASE / "a2c", tmp_path / "old/MiniGrid-Empty-5x5-v0/clean/none-0"))
    begun.write_config(ppo_db.configure(env="MiniGrid-Empty-5x5-v0", nlumps=1))
    assert plan_tasks(read_study(str(study)), tmp_path / "old")[1].config.nlumps == 1


def test_a_new_seed_joins_the_method_of_a_released_run(tmp_path):
    old = shutil.copytree(RELEASE / "atari", tmp_path / "old")
    new = RunFolder(shutil.copytree(old, tmp_path / "new"))
    new.write_config(ppo_db.configure(**RUNS["atari"], seed=1))
    assert ppo_db.load_runs(tmp_path).summary.method.tolist() == ["db", "db"]
