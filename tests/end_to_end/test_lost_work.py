"""Whatever has happened to a run folder, a resume loses no trained weight and no whole row."""

import contextlib
import json
import os
import shutil
import signal
import threading
import time

import pytest

import ppo_db
from ppo_db import TrainingFailure, UsageError
from ppo_db.analysis.reading.plan import Planned, extend_plan, read_plan
from ppo_db.cli.main import main
from ppo_db.storage.model import SavedModel
from tests.support import TINY_CARTPOLE, assert_same_run, read_rows, untimed_rows

SETTINGS = TINY_CARTPOLE | {"max_episode_steps": 6, "eval_every": 2, "eval_episodes": 1, "checkpoint_every": 4}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return ppo_db.train(tmp_path_factory.mktemp("whole"), **SETTINGS, num_timesteps=128).folder


@pytest.fixture
def run(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "run")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in (".csv", ".npz", ".toml")}


def assert_refused(run, cause):
    before = contents(run)
    with pytest.raises(UsageError, match=cause):
        ppo_db.train(run, resume=True, num_timesteps=160)
    assert contents(run) == before


def test_a_shared_agent_is_not_trained_again_from_scratch(run):
    shutil.rmtree(run / "checkpoints")
    (run / "progress.csv").unlink()
    assert_refused(run, "holds a trained model but no checkpoint")


def test_a_model_that_is_ahead_of_the_checkpoint_is_kept(whole, run, capsys):
    max((run / "checkpoints").iterdir()).unlink()
    ppo_db.train(run, resume=True, num_timesteps=32)
    assert "the checkpoint has 0 steps, but model.npz has 128" in capsys.readouterr().out
    assert (run / "models/model-000000000128.npz").read_bytes() == (whole / "model.npz").read_bytes()


def test_a_plug_ins_usage_error_in_training_is_a_failure_that_keeps_the_folder(tmp_path):
    with pytest.raises(TrainingFailure, match="enough of this"):
        ppo_db.train(tmp_path, **TINY_CARTPOLE, bonus="tests.toy_bonuses:ComplainsLater", checkpoint_every=1)
    assert SavedModel.read(tmp_path).steps == 96
    assert json.loads((tmp_path / "status.json").read_text())["state"] == "failed"


def test_a_last_row_without_its_line_end_is_kept(whole, run, capsys):
    for name in ("progress.csv", "monitor.csv", "eval.csv"):
        (run / name).write_text((run / name).read_text().rstrip())
    ppo_db.train(run, resume=True)
    assert_same_run(whole, run)
    assert "Warning" not in capsys.readouterr().out


@pytest.mark.parametrize("cut", [1, 2, 9])
def test_half_a_row_is_dropped_and_holes_are_named(cut, whole, run, capsys):
    (run / "monitor.csv").write_text((run / "monitor.csv").read_text().rstrip()[:-cut])
    (run / "progress.csv").unlink()
    ppo_db.train(run, resume=True)
    output = capsys.readouterr().out
    assert "progress.csv has 0 of the 4 rows" in output
    assert "monitor.csv has 19 of the 20 rows" in output
    assert read_rows(run / "monitor.csv") == read_rows(whole / "monitor.csv")[:-1]


@pytest.mark.parametrize("name", ["progress.csv", "monitor.csv", "eval.csv"])
def test_a_table_saved_with_semicolons_is_named(name, run):
    (run / name).write_text((run / name).read_text().replace(",", ";"))
    assert_refused(run, f"{name} has no column .* commas between cells")


def test_an_edited_config_file_is_refused_by_name(run):
    (run / "config.toml").write_text((run / "config.toml").read_text().replace("lr = 0.001", "lr = 0.5"))
    assert_refused(run, "cannot change lr from 0.001 to 0.5")


def test_a_config_file_that_has_lost_its_env_is_not_read_as_the_default_game(run):
    (run / "config.toml").write_text((run / "config.toml").read_text().replace('env = "CartPole-v1"', ""))
    assert_refused(run, "lacks settings, such as env")


def test_compute_settings_may_change_with_a_notice(run, capsys):
    assert ppo_db.train(run, resume=True, slice_size=4, num_timesteps=160).steps == 160
    assert "changes slice_size from 0 to 4, so the resume may not be bit-exact" in capsys.readouterr().out


def test_a_fresh_heartbeat_from_another_host_refuses_and_an_old_one_does_not(run):
    status = {"state": "running", "host": "elsewhere", "heartbeat": time.time()}
    (run / "status.json").write_text(json.dumps(status))
    assert_refused(run, "another job is training in .*, on elsewhere")
    (run / "status.json").write_text(json.dumps(status | {"heartbeat": time.time() - 3600}))
    assert ppo_db.train(run, resume=True).state == "finished"


def test_sweeps_that_start_together_keep_each_others_runs(tmp_path):
    def plan(method):
        for seed in range(10):
            extend_plan(tmp_path, [Planned(f"{method}-{seed}", "Pong", "clean", method, seed)])

    sweeps = [threading.Thread(target=plan, args=[method]) for method in "abcd"]
    for sweep in sweeps:
        sweep.start()
    for sweep in sweeps:
        sweep.join()
    assert len(read_plan(tmp_path).runs) == 40


def test_a_long_evaluation_gives_way_to_a_signal(tmp_path, monkeypatch):
    def evaluate_after_a_signal(*arguments, **keywords):
        signal.raise_signal(signal.SIGTERM)
        return ppo_db.evaluate(*arguments, **keywords)

    monkeypatch.setattr("ppo_db.jobs.trainer.evaluate", evaluate_after_a_signal)
    result = ppo_db.train(tmp_path, **TINY_CARTPOLE, eval_every=3, eval_episodes=10**6)
    assert (result.state, result.steps, SavedModel.read(tmp_path).steps) == ("stopped", 64, 64)


def test_ctrl_c_during_start_up_is_acknowledged_at_once(tmp_path, monkeypatch, capfd):
    def import_and_interrupt():
        signal.raise_signal(signal.SIGINT)
        assert "Stopping" in capfd.readouterr().out

    monkeypatch.setattr("ppo_db.jobs.launch.import_tensorflow", import_and_interrupt)
    assert ppo_db.train(tmp_path, **TINY_CARTPOLE).state == "stopped"


FILES = "config.toml run.json status.json progress.csv monitor.csv eval.csv log.txt model.npz best.npz".split()  # noqa: SIM905
FILES += [".lock", "tensorboard/events.out.tfevents.ppo-db", *(f"checkpoints/update-00000000{n}.npz" for n in (0, 4))]


def test_that_list_has_every_file(whole):
    assert {str(path.relative_to(whole)) for path in whole.rglob("*") if path.is_file()} == set(FILES)


def trained_models(folder):
    """The steps of each model that can be read, by its weights."""
    found = {}
    for path in [*folder.glob("*.npz"), *folder.glob("models/*")]:
        with contextlib.suppress(UsageError):
            model = SavedModel.read(path)
            found[b"".join(weight.tobytes() for weight in model.weights.values())] = model.steps
    return found


def whole_rows(folder):
    """Without their times, since a resume from an older checkpoint makes them again."""
    tables = [path for path in folder.glob("*.csv") if path.read_text().count("\n") > 1]
    return {
        (path.name, str(row))
        for path in tables
        for row in untimed_rows(path)[: path.read_text().count("\n") - 1 - (path.name == "monitor.csv")]
    }


def commands_that_need(name, is_removed):
    """Only these may refuse. eval takes its settings from the model, so a damaged config.toml does not stop it."""
    if name == "run.json" or (name == "config.toml" and is_removed):
        return {"stats", "eval", "train"}
    return {"config.toml": {"stats", "train"}, "model.npz": {"eval"}}.get(name, set())


@pytest.mark.parametrize(
    "share", [None, pytest.param(0, marks=pytest.mark.exhaustive), 0.6], ids=["removed", "emptied", "truncated"]
)
@pytest.mark.parametrize("name", FILES)
def test_without_any_one_file_only_the_commands_that_need_it_refuse_and_name_it(run, name, share, capsys):
    path = run / name
    path.unlink() if share is None else os.truncate(path, int(share * path.stat().st_size))
    models, rows = trained_models(run), whole_rows(run)
    for command in (["stats"], ["eval", "--episodes", "1"], ["train", "--resume", "--out"]):
        needs_it = command[0] in commands_that_need(name, share is None)
        assert main([*command, str(run)]) == (2 if needs_it else 0), command
        assert not needs_it or path.name in capsys.readouterr().err
    assert models.items() <= trained_models(run).items()
    assert rows <= whole_rows(run)
