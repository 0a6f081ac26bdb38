import signal
import sys

import numpy as np
import optuna
import pytest

import ppo_db
from examples import optuna_search
from ppo_db.cli.main import main
from tests.support import MPIEXEC, TINY_CARTPOLE, assert_same_run, flags, read_rows, run
from tests.toy_callbacks import stop_at_2

SETTINGS = TINY_CARTPOLE | {"bonus": "count", "count_width": 0.5, "num_timesteps": 128, "max_episode_steps": 9}
SETTINGS |= {
    "nepochs": 1,
    "nminibatches": 1,
    "eager": True,
}  # At this size, tracing graphs would take most of the time.


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return ppo_db.train(tmp_path_factory.mktemp("plain"), **SETTINGS, save_rollouts=1).folder


def test_one_that_only_reads_changes_no_number_and_may_keep_what_it_reads(plain, tmp_path):
    updates = []

    def read(update):
        updates.append(update)
        update.agent.predict(update.rollout.observations[0, 0])
        update.agent.score(*(getattr(update.rollout, name)[0] for name in ("observations", "actions", "observations")))
        ppo_db.evaluate(update.agent, 1)

    ppo_db.train(tmp_path, **SETTINGS, callback=read)
    assert_same_run(plain, tmp_path)
    assert [str(update.row["opt_ent"]) for update in updates] == [
        row["opt_ent"] for row in read_rows(plain / "progress.csv")
    ]
    for update, saved in zip(updates, ppo_db.load_rollouts(plain), strict=True):
        for name in ("next_observations", "actions", "bonus", "update"):
            np.testing.assert_array_equal(getattr(update.rollout, name), getattr(saved, name))


def test_one_that_stops_leaves_a_run_that_resumes_exactly(plain, tmp_path):
    result = ppo_db.train(tmp_path, **SETTINGS, callback=stop_at_2)
    assert (result.state, result.steps, result.interrupted) == ("stopped", 64, False)
    assert ppo_db.train(tmp_path, resume=True).state == "finished"
    assert_same_run(plain, tmp_path)


def test_the_same_on_two_ranks(tmp_path):
    settings = SETTINGS | {"num_timesteps": 192, "input_scaling": "none"}
    script = f"""
import ppo_db
stopped = ppo_db.train("stopped", **{settings}, callback="tests.toy_callbacks:stop_at_2")
assert (stopped.state, stopped.steps) == ("stopped", 128)
assert ppo_db.train("stopped", resume=True).steps == ppo_db.train("whole", **{settings}).steps == 192
"""
    result = run(*MPIEXEC, "-n", 2, sys.executable, "-c", script, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert_same_run(tmp_path / "whole", tmp_path / "stopped")


def test_columns_join_the_table_whenever_they_first_come(tmp_path):
    def add(update):
        if update.row["n_updates"] % 2 == 0:
            update.row["mine/left"] = (update.rollout.actions == 0).sum()

    ppo_db.train(tmp_path, **SETTINGS, callback=[add], save_rollouts=2)
    left = [str(float((rollout.actions == 0).sum())) for rollout in ppo_db.load_rollouts(tmp_path)]
    assert [row["mine/left"] for row in read_rows(tmp_path / "progress.csv")] == ["", left[0], "", left[1]]


def test_a_column_that_ppo_db_uses_gets_a_prefix(tmp_path):
    ppo_db.train(tmp_path, **SETTINGS | {"num_timesteps": 32}, callback=lambda update: update.row.update(tcount=7))
    assert [(row["tcount"], row["callback.tcount"]) for row in read_rows(tmp_path / "progress.csv")] == [("32", "7")]


def divide(update):
    return 1 / (3 - update.row["n_updates"])


def test_one_that_raises_fails_the_run_with_its_line_and_keeps_the_checkpoint(plain, tmp_path):
    line = divide.__code__.co_firstlineno + 1
    with pytest.raises(ppo_db.TrainingFailure, match=rf"ZeroDivisionError.*test_callbacks.py, line {line}\).* intact"):
        ppo_db.train(tmp_path, **SETTINGS, callback=divide, checkpoint_every=1)
    assert ppo_db.train(tmp_path, resume=True).steps == 128
    assert_same_run(plain, tmp_path)


@pytest.mark.parametrize(("cell", "fault"), [({"a,b": 0}, "cannot set the column"), ({"a": [1, 2]}, "one number")])
def test_a_cell_that_would_spoil_the_table_is_refused(cell, fault, tmp_path):
    with pytest.raises(ppo_db.TrainingFailure, match=fault):
        ppo_db.train(tmp_path, **SETTINGS, callback=lambda update: update.row.update(cell))


@pytest.mark.parametrize(("name", "fault"), [("nowhere:f", "cannot import the callback"), ("f", "module:function")])
def test_a_wrong_name_is_refused_before_anything_is_written(name, fault, tmp_path, capsys):
    assert main(["train", *flags(**SETTINGS, callback=name, out=tmp_path / "run")]) == 2
    assert fault in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("steps", "state"), [(128, "stopped"), (32, "finished")])
def test_a_loop_over_seeds_can_tell_that_ctrl_c_came(steps, state, tmp_path):
    settings = SETTINGS | {"num_timesteps": steps}
    result = ppo_db.train(tmp_path, **settings, callback=lambda update: signal.raise_signal(signal.SIGINT))
    assert (result.state, result.interrupted) == (state, True)


def test_the_optuna_recipe_prunes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(optuna_search, "STEPS", 4096)
    study = optuna.create_study(study_name="s", direction="maximize", pruner=optuna.pruners.ThresholdPruner(lower=499))
    study.optimize(optuna_search.objective, 1)
    assert study.trials[0].state == optuna.trial.TrialState.PRUNED
    (row,) = read_rows(tmp_path / "runs/s/0/progress.csv")
    assert study.trials[0].intermediate_values == {1: float(row["eprew"])}
