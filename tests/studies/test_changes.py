"""What becomes of a study's begun runs when the study or a default changes, and the settings of a plug-in."""

import pytest

from ppo_db.cli.main import parse
from ppo_db.config.resolve import configure
from ppo_db.storage.folder import RunFolder
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import plan_tasks
from tests.analysis.synthetic import command, make_run
from tests.studies.test_study import sweep
from tests.support import TINY_CARTPOLE

CARTPOLE = 'games = ["CartPole-v1"]\nbonuses = ["none"]\nseeds = [0, 1]\n[settings]\n'


@pytest.mark.parametrize(
    ("settings", "change"),
    [
        ("gamma = 0.8", "gamma from 0.5 to 0.8"),
        ("", "gamma from 0.5 to 0.9"),
        ("gamma = 0.5\nvf_coeff = 7", "vf_coeff from"),
    ],
    ids=["changed", "dropped", "added"],
)
def test_a_begun_run_is_refused_if_the_study_now_chooses_otherwise(tmp_path, settings, change):
    make_run(tmp_path / "out/CartPole-v1/clean/none-0", env="CartPole-v1", bonus="none", gamma=0.5, state="stopped")
    assert "1 to start, 1 to resume" in sweep(tmp_path, CARTPOLE + "gamma = 0.5", "--dry-run").out
    result = sweep(tmp_path, CARTPOLE + settings, "--dry-run")
    assert result.status == 2
    assert f"CartPole-v1/clean/none-0: a resumed run cannot change {change}" in result.err


def test_a_begun_run_keeps_a_default_that_has_changed_and_a_new_seed_takes_todays(tmp_path):
    small = {name: value for name, value in TINY_CARTPOLE.items() if name != "env"} | {
        "eager": "true",
        "nminibatches": 1,
    }
    study = CARTPOLE + "".join(f"{name} = {value}\n" for name, value in small.items())

    def tasks(steps):
        (tmp_path / "study.toml").write_text(f"{study}num_timesteps = {steps}")
        return plan_tasks(read_study(str(tmp_path / "study.toml")), tmp_path / "out")

    # The first seed begins as if 0.5 were the default: with that value, but without a record that anyone chose it.
    begun, _ = tasks(32)
    assert command("train", *begun.train_arguments(), "--gamma", 0.5).status == 0
    begun.folder.write_config(begun.folder.read_config().model_copy(update={"chosen": begun.config.chosen}))

    for task in tasks(64):
        assert command("train", *task.train_arguments()).status == 0
    assert [task.is_finished() for task in tasks(64)] == [True, True]
    gammas = [RunFolder(tmp_path / f"out/CartPole-v1/clean/none-{seed}").read_config().gamma for seed in (0, 1)]
    assert gammas == [0.5, configure(env="CartPole-v1").gamma] and gammas[1] != 0.5


@pytest.fixture
def plug_in_study(tmp_path, monkeypatch):
    """The start of a study whose bonus has an `lr` of its own, beside ppo-db's."""
    settings = "    class Settings(ppo_db.Settings):\n        lr: float = 1\n        reach: int = 1\n"
    (tmp_path / "study_plug_in.py").write_text(f"import ppo_db\nclass Mine:\n{settings}")
    monkeypatch.syspath_prepend(tmp_path)
    return 'games = ["Pong"]\nbonuses = ["study_plug_in:Mine"]\n'


@pytest.mark.parametrize(
    ("tables", "flags", "values"),
    [
        ('"bonus.lr" = 2', [], [2]),
        ("bonus.lr = 2", [], [2]),
        ('"bonus.lr" = 2\n[game.Pong]\n"bonus.lr" = 3', [], [3]),
        ('"bonus.lr" = 2\n[bonus."study_plug_in:Mine"]\n"bonus.lr" = 3', [], [3]),
        ('[game.Pong.bonus."study_plug_in:Mine"]\n"bonus.lr" = 3', [], [3]),
        ('"bonus.lr" = 2', ["--set", "bonus.lr=3"], [3]),
        ('[axes]\n"bonus.lr" = [2, 3]', [], [2, 3]),
        ("", ["--axis", "bonus.lr=2,3"], [2, 3]),
    ],
)
def test_the_prefix_sends_a_setting_to_the_bonus(tmp_path, monkeypatch, plug_in_study, tables, flags, values):
    tasks = []
    monkeypatch.setattr("ppo_db.studies.tasks.describe_tasks", lambda planned: tasks.extend(planned) or [])
    result = sweep(tmp_path, f"{plug_in_study}[settings]\nlr = 0.5\n{tables}", "--dry-run", *flags)
    assert result.status == 0, result.err
    assert [(task.config.lr, task.config.bonus_settings["lr"]) for task in tasks] == [(0.5, lr) for lr in values]
    assert len({task.folder.path for task in tasks}) == len(values)
    for task in tasks:
        given = vars(parse(["train", *task.train_arguments()])[1])
        assert (float(given["lr"]), float(given["bonus.lr"])) == (0.5, task.config.bonus_settings["lr"])


def test_one_setting_in_two_spellings_is_refused(tmp_path, plug_in_study):
    study = f'{plug_in_study}[settings]\n"bonus.reach" = 2\n'
    assert sweep(tmp_path, study, "--dry-run").status == 0
    result = sweep(tmp_path, f"{study}[game.Pong]\nreach = 3", "--dry-run", "--set", "bonus.reach=4")
    assert (result.status, "reach and bonus.reach are the same setting" in result.err) == (2, True)
