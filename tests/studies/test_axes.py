"""Axes of settings in a study."""

import json

import pytest

from ppo_db.cli.main import parse
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import plan_tasks
from tests.analysis.synthetic import command, make_run
from tests.studies.test_study import sweep


def planned(tmp_path, study):
    (tmp_path / "study.toml").write_text(study)
    return {task.planned.method: task for task in plan_tasks(read_study(str(tmp_path / "study.toml")), tmp_path)}


def folders(result):
    assert result.status == 0, result.err
    return [
        line.split()[0].rpartition("/")[2] for line in result.out.splitlines() if line.endswith(("steps", "at most"))
    ]


def test_an_axis_varies_only_the_runs_that_have_its_setting(tmp_path):
    tasks = planned(
        tmp_path,
        """games = ["CartPole-v1"]
        bonuses = ["none", "db", "random"]
        settings.algo = "vpg"
        bonus.db.algo = "a2c"
        [axes]
        max-kl = [0.1, 0.2]
        algo = ["ppo", "trpo"]
        momentum_tau = [0.5]
        """,
    )
    assert {method: task.config.algo for method, task in tasks.items()} == {
        "none, algo=ppo": "ppo",
        "none, algo=trpo, max_kl=0.1": "trpo",
        "none, algo=trpo, max_kl=0.2": "trpo",
        "db, momentum_tau=0.5": "a2c",
        "random": "random",
    }
    task = tasks["none, algo=trpo, max_kl=0.2"]
    assert (task.planned.folder, task.config.max_kl) == ("CartPole-v1/clean/none,algo=trpo,max_kl=0.2-0", 0.2)
    assert vars(parse(["train", *task.train_arguments()])[1]).items() >= {"algo": "trpo", "max_kl": "0.2"}.items()
    assert tasks["db, momentum_tau=0.5"].config.bonus_settings["momentum_tau"] == 0.5


def test_values_may_be_tables_and_lists(tmp_path):
    study = 'games = ["Pendulum-v1"]\nbonuses = ["random"]\n[axes]\nenv_kwargs = [{g = 3.0}, {g = -3}]\n'
    tasks = planned(tmp_path, study + 'info_keys = [["a", "b"]]')
    assert {method: (task.config.env_kwargs, task.config.info_keys) for method, task in tasks.items()} == {
        "random, env_kwargs={g=3}, info_keys=[a,b]": ({"g": 3}, "a,b"),
        "random, env_kwargs={g=-3}, info_keys=[a,b]": ({"g": -3}, "a,b"),
    }


def test_a_plug_ins_setting_is_an_axis(tmp_path, monkeypatch):
    (tmp_path / "axis_plug_in.py").write_text(
        "import ppo_db\nclass Mine:\n    class Settings(ppo_db.Settings):\n        reach: int = 1\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    study = 'games = ["Pong"]\nbonuses = ["axis_plug_in:Mine", "icm"]\n[axes]\nreach = [2, 3]'
    settings = [task.config.bonus_settings.get("reach") for task in planned(tmp_path, study).values()]
    assert settings == [2, 3, None]
    assert folders(sweep(tmp_path, study, "--dry-run", "--bonuses", "icm")) == ["icm-0"]


def test_a_folder_depends_only_on_its_own_values(tmp_path):
    start = 'games = ["Pendulum-v1"]\nbonuses = ["none"]\n'
    from_file = start + "[axes]\nlr = [0.001]\nenvs_per_process = [4]\nenv_kwargs = [{g = 3.0}]"
    flags = "--axis", "env-kwargs={g=9},{g=3}", "--axis", "envs_per_process=4e0", "--axis", "lr=1e-3"
    (name,) = folders(sweep(tmp_path, from_file, "--dry-run"))
    assert name == "none,env_kwargs=g_3~18bdf70b,envs_per_process=4,lr=0.001-0"
    assert folders(sweep(tmp_path, start, "--dry-run", *flags))[1] == name


def test_awkward_values_get_folders_of_their_own(tmp_path):
    values = ["../a", "..:a", "$(a)", "长" * 300, "长" * 301]
    tasks = planned(tmp_path, f'games = ["Pong"]\n[axes]\ncomments = {json.dumps(values)}').values()
    assert [task.config.comments for task in tasks] == values
    assert all(task.folder.path.parent == tmp_path / "Pong/clean" and len(task.folder.path.name) < 99 for task in tasks)


def test_the_readers_know_an_axis_before_its_runs_start(tmp_path):
    make_run(tmp_path / "out/Pong/clean/db,lr=0.1-0", env="Pong", lr=0.1)
    assert sweep(tmp_path, 'games = ["Pong"]\n[axes]\nlr = [0.1, 0.2]', "--slurm").status == 0
    rows = json.loads(command("stats", tmp_path / "out", "--json").out)
    assert [(row["method"], row["state"]) for row in rows] == [("db, lr=0.1", "finished"), ("db, lr=0.2", "missing")]


@pytest.mark.parametrize(
    ("rest", "flags", "cause"),
    [
        ('algo = ["ppo"]', [], "a list of its values under [axes]"),
        ("axes = 3", [], "must be a table of lists"),
        ("[axes]\nlr = 0.1", [], "needs a list of values for lr"),
        ("[axes]\nlr = [1, 1.0]", [], "lists 1 twice"),
        ("[axes]\nseed = [1]", [], "Use the list seeds"),
        ('[axes]\nbonus = ["icm"]', [], "Use the list bonuses"),
        ("[axes]\ngama = [1]", [], "Did you mean gamma?"),
        ("[axes]\nmax_kl = [1]", [], "not a setting of any run"),
        ('[axes]\nalgo = ["ppo", "pppo"]', [], "unknown algo 'pppo'"),
        ("[axes]\nlr = [0.1, -1]", [], "db,lr=-1-0: lr cannot be"),
        ("[axes]\nlr = [0.1]\n[bonus.db]\nlr = 1", [], "varies no run"),
        ("[axes]\nlr = [0.1]", ["--set", "lr=1"], "which is an axis"),
        ("", ["--axis", "lr"], "has no value"),
        ("", ["--axis", "env_kwargs={g: 1}"], "as TOML does"),
        (f"[axes]\nlr = {list(range(999))}\ngamma = {list(range(999))}", [], "999 values of gamma make more runs"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_axis_is_refused(tmp_path, rest, flags, cause):
    result = sweep(tmp_path, f'games = ["Pong"]\n{rest}', "--dry-run", *flags)
    assert (result.status, cause in result.err) == (2, True), result.err
