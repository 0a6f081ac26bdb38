"""What a resume keeps, how often a run saves and what room that takes, and which model a command uses."""

import dataclasses
import os
import shutil
import time
from types import SimpleNamespace

import numpy as np
import pytest

import ppo_db
from ppo_db import UsageError
from ppo_db.cli.main import main
from ppo_db.config.environment import env_spec
from ppo_db.jobs import checkpointing, trainer
from ppo_db.jobs.limits import disk_needs
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.model import SavedModel
from tests.end_to_end.paid import PAID_DQN, Paid
from tests.release.folders import SECOND
from tests.support import TINY_CARTPOLE, read_rows

SCORES = [100, 304, 500, 200]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Four updates that score `SCORES`, with checkpoints at the start and the end."""

    def pay_for_the_next(update):
        Paid.pay = SCORES[update.row["n_updates"] % 4]

    Paid.pay = SCORES[0]
    settings = PAID_DQN | {"checkpoint_every": 100, "save_rollouts": 4, "num_timesteps": 64}
    return ppo_db.train(tmp_path_factory.mktemp("whole"), **settings, callback=pay_for_the_next).folder


@pytest.fixture
def run(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "run")


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != "log.txt"]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_only_a_better_model_replaces_the_best_one(run):
    (run / "checkpoints/update-000000004.npz").unlink()
    for Paid.pay, steps, expected in [(304, 16, (48, 500)), (499, 64, (48, 500)), (501, 80, (80, 501))]:
        ppo_db.train(run, resume=True, num_timesteps=steps)
        best = SavedModel.read(run / "best.npz")
        assert (best.steps, best.score) == expected


def test_a_best_model_of_format_1_has_the_score_in_its_table():
    paths = sorted(SECOND.rglob("best.npz"))
    assert paths
    for path in paths:
        assert SavedModel.read(path).score == max(float(row["score"]) for row in read_rows(path.with_name("eval.csv")))


def test_without_its_replay_a_run_is_refused_and_left_alone(run):
    shutil.rmtree(run / "replay")
    before = contents(run)
    with pytest.raises(UsageError, match=r"cannot resume: .*replay/rank000.* is missing"):
        ppo_db.train(run, resume=True)
    assert contents(run) == before


def test_what_a_fallback_cuts_is_set_aside_and_is_no_run(whole, run):
    (run / "checkpoints/update-000000004.npz").write_bytes(b"damaged")
    ppo_db.train(run, resume=True, num_timesteps=16)
    for table, rows in {"progress": 4, "monitor": 16, "eval": 4}.items():
        assert len(read_rows(run / f"set-aside/{table}-1.csv")) == rows
        assert read_rows(run / f"set-aside/{table}-1.csv") == read_rows(whole / f"{table}.csv")
    assert (run / "set-aside/update-000000004-1.npz").read_bytes() == b"damaged"
    assert (run / "set-aside/update-000000004-rank000-1.npz").exists()
    assert ppo_db.load_runs(run).summary.steps.tolist() == [16]


def test_a_kept_model_is_not_overwritten_by_another_of_the_same_steps(whole, run):
    model, folder = SavedModel.read(whole), RunFolder(run)
    other = dataclasses.replace(model, weights={name: weight + 1 for name, weight in model.weights.items()})
    for kept in (model, model, other):
        kept.keep(folder)
    (earlier,) = (run / "set-aside").iterdir()
    np.testing.assert_equal(SavedModel.read(earlier).weights, model.weights)
    np.testing.assert_equal(SavedModel.read(folder.kept_model(64)).weights, other.weights)


def test_a_resume_writes_a_lost_model_again(whole, run):
    (run / "model.npz").unlink()
    ppo_db.train(run, resume=True)
    np.testing.assert_equal(SavedModel.read(run).weights, SavedModel.read(whole).weights)


@pytest.mark.parametrize(("save_seconds", "expected"), [(1, [0, 2, 4, 6, 8, 10, 11]), (30, [0, 9, 11])])
def test_saves_take_a_hundredth_of_the_time_but_come_every_ten_minutes(save_seconds, expected, tmp_path, monkeypatch):
    clock, saved = SimpleNamespace(now=0, monotonic=lambda: clock.now, perf_counter=time.perf_counter), []

    def save(job, learner, snapshot):
        clock.now += save_seconds
        saved.append(learner.updates)

    def take_70_seconds(update):
        clock.now += 70

    monkeypatch.setattr(trainer, "time", clock)
    monkeypatch.setattr(checkpointing, "save", save)
    ppo_db.train(tmp_path, **PAID_DQN | {"eval_every": 0}, num_timesteps=11 * 16, callback=take_70_seconds)
    assert saved == expected


def test_a_replay_of_4_mb_is_refused_on_a_disk_of_7(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=7e6))
    with pytest.raises(UsageError, match=r"12\.7 MB for the replay, but the disk .* has room for 7\.0 MB"):
        ppo_db.train(
            tmp_path / "run", env="CartPole-v1", algo="dqn", replay_size=137_000, num_timesteps=5e5, max_time=1
        )
    with pytest.raises(UsageError, match="MB for the weights, but the disk"):
        ppo_db.train(tmp_path / "run", env="Pong", max_time=1)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("every", [1, pytest.param(3, marks=pytest.mark.exhaustive), 5])
def test_the_room_that_is_asked_for_is_what_the_replay_takes_at_its_peak(every, tmp_path, monkeypatch):
    sizes = []
    monkeypatch.setattr(os, "fsync", lambda _: sizes.append(sum(p.stat().st_size for p in tmp_path.glob("replay/*"))))
    settings = PAID_DQN | {"env_kwargs": {"size": 4000}, "replay_size": 64, "eval_every": 0, "learning_starts": 10**6}
    ppo_db.train(tmp_path, **settings, checkpoint_every=every, num_timesteps=16 * (4 + 3 * every))
    config = RunFolder(tmp_path).read_config()
    # Each episode of four steps stores a fifth frame, which no estimate can know of beforehand.
    assert max(sizes) / 1.25 == pytest.approx(disk_needs(config, env_spec(config), 1)["the replay"], rel=0.1)


def test_commands_say_which_model_they_took(run, tmp_path, capsys):
    said = f"the model is {run}/model.npz, saved after 64 steps. For the model after 48 steps, which scored 500, give"
    for command in (["eval"], ["record", "--out", f"{tmp_path}/data"], ["export", "--out", f"{tmp_path}/shared"]):
        assert main([*command, str(run), "--episodes", "1"]) == 0
        assert said in capsys.readouterr().err
    ppo_db.train(tmp_path / "child", **PAID_DQN, init_from=run / "best.npz", num_timesteps=16)
    assert f"the model is {run}/best.npz, saved after 48 steps.\n" in (tmp_path / "child/log.txt").read_text()


def run_with_model(path, steps, **settings):
    folder, config = RunFolder(path), ppo_db.configure(**settings)
    SavedModel(config, env_spec(config), steps, {}).write(folder.model)
    folder.write_config(config)
    folder.write_about({})
    return path


def test_an_untrained_model_is_refused_everywhere(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = run_with_model(tmp_path / "run", 0, env="Pong")
    for command in ("eval", "video", "audit", "record --out d", "export --out d", "export --out d.onnx"):
        assert main([*command.split(), "run"]) == 2
        assert "run/model.npz is untrained: it was saved after 0 steps." in capsys.readouterr().err, command
    with pytest.raises(UsageError, match="is untrained"):
        ppo_db.load_agent(run)
    with pytest.raises(UsageError, match="is untrained"):
        ppo_db.train("child", env="Pong", init_from=run)
    assert os.listdir() == ["run"]  # noqa: PTH208


def test_a_model_counts_as_trained_once_its_algorithm_has_begun_to_learn(tmp_path):
    settings = {"env": TINY_CARTPOLE["env"], "learning_starts": 1000}
    with pytest.raises(UsageError, match="saved after 999 steps, and learning starts at 1,000"):
        SavedModel.read_trained(run_with_model(tmp_path / "a", 999, algo="dqn", **settings))
    assert SavedModel.read_trained(run_with_model(tmp_path / "b", 1000, algo="dqn", **settings)).steps == 1000
    assert SavedModel.read_trained(run_with_model(tmp_path / "c", 999, algo="acer", **settings)).steps == 999
    assert SavedModel.read_trained(run_with_model(tmp_path / "d", 0, env="Pong", preset="random")).steps == 0
