"""Study files, dry runs and job scripts: all that needs no training."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from ppo_db.config.bonuses.table import loss_weight_table
from ppo_db.config.resolve import configure
from ppo_db.studies import slurm
from ppo_db.studies.shipped_files import SHIPPED_STUDIES
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import plan_tasks
from tests.analysis.synthetic import command, make_run
from tests.support import ROOT, run

SHELLCHECK = Path(sys.executable).with_name("shellcheck")


def sweep(tmp_path, study, *flags):
    (tmp_path / "study.toml").write_text(study)
    return command("sweep", tmp_path / "study.toml", "--out", tmp_path / "out", *flags)


def arguments_of(script, task):
    """What the script would pass to `ppo-db train`, found by running it up to there."""
    selection = script.read_text().partition("esac")[0] + "esac\nprintf '%s\\0' \"$@\""
    result = run("bash", "-s", input=selection, stdin=None, env=os.environ | {"SLURM_ARRAY_TASK_ID": str(task)})
    return result.stdout.split("\0")[:-1]


def test_the_paper_study_changes_only_the_bonus(tmp_path):
    study = read_study("paper")
    assert study.axes["games"] == list(loss_weight_table())[:-1]
    assert len(list(study.grid())) == 1320
    part = study.selected({"games": ["ms_pacman"], "variants": ["box"], "seeds": ["2"]})
    configs = {task.planned.method: task.config for task in plan_tasks(part, tmp_path)}
    where = {"env": "MsPacman", "box_noise": True, "seed": 2}
    assert configs.pop("random") == configure(preset="random", **where)
    assert configs == {
        name: configure(preset="paper", bonus=name, **where) for name in ("db", "icm", "disagreement", "cb")
    }
    assert (configs["cb"].ext_coeff, configs["cb"].bonus_settings["cb_game_rewards"]) == (0, True)


@pytest.mark.parametrize("name", SHIPPED_STUDIES)
def test_the_methods_of_a_shipped_study_all_differ(tmp_path, name, monkeypatch):
    monkeypatch.setattr("ppo_db.studies.tasks.fingerprint_of", lambda *_: "not recorded here")
    monkeypatch.setattr("ppo_db.studies.tasks.compare_with_env", lambda *_: [])
    tasks = plan_tasks(read_study(name).selected({"seeds": ["1"], "variants": ["clean"]}), tmp_path)
    assert len({json.dumps(task.config.flat()) for task in tasks}) == len(tasks) > 1
    assert name in command("sweep", "misspelt", "--out", tmp_path).err


GAME_TABLES = """
games = ["pong", "short/pole"]
bonuses = ["db", "icm", "random"]
seeds = [0, 1]
[settings]
num_timesteps = 1000
lr = 0.1
[bonus.icm]
lr = 0.3
[game.Pong]
bonuses = ["icm"]
seeds = [1]
[game."short/pole"]
env = "CartPole-v1"
max_episode_steps = 9
num_timesteps = 300
lr = 0.2
seeds = [0]
solved = {column = "eprew", at = 8}
[game."short/pole".bonus.icm]
num_timesteps = 500
"""


def test_a_games_table_gives_its_settings_label_and_subsets(tmp_path):
    (tmp_path / "study.toml").write_text(GAME_TABLES)
    study = read_study(str(tmp_path / "study.toml"))
    configs = {task.planned.folder: task.config for task in plan_tasks(study, tmp_path)}
    floor = configs.pop("short_pole/clean/random-0")
    assert (floor.env, floor.algo, floor.max_episode_steps) == ("CartPole-v1", "random", 9)
    assert {name: (config.env, config.num_timesteps, config.lr) for name, config in configs.items()} == {
        "short_pole/clean/db-0": ("CartPole-v1", 300, 0.2),
        "short_pole/clean/icm-0": ("CartPole-v1", 500, 0.3),
        "Pong/clean/icm-1": ("PongNoFrameskip-v4", 1000, 0.3),
    }
    part = "--games", "short/pole", "--bonuses", "db", "--set", "num_timesteps=77"
    assert sweep(tmp_path, GAME_TABLES, "--dry-run", *part).out.split()[:3] == ["short_pole/clean/db-0", "start", "77"]


def test_goals_and_labels_reach_the_readers(tmp_path):
    make_run(tmp_path / "out/short_pole/clean/db-0", env="CartPole-v1", bonus="db", max_episode_steps=9, lr=0.2)
    assert sweep(tmp_path, GAME_TABLES, "--slurm").status == 0
    assert sweep(tmp_path, GAME_TABLES, "--slurm", "--games", "Pong").status == 0
    plan = json.loads((tmp_path / "out/study.json").read_text())
    assert plan["goals"] == {"short/pole": {"column": "eprew", "at": 8, "episodes": 100}}
    assert list(plan["runs"][0]) == ["folder", "game", "variant", "method", "seed"]
    rows = json.loads(command("stats", tmp_path / "out/short_pole/clean/db-0", "--json").out)
    assert [(row["game"], row["state"]) for row in rows] == [("short/pole", "finished")]

    assert sweep(tmp_path, GAME_TABLES.replace("solved", "# solved"), "--slurm").status == 0
    assert list(json.loads((tmp_path / "out/study.json").read_text())) == ["format", "runs"]


@pytest.mark.parametrize(("part", "runs"), [("Pong", 2), ("Pong/clean", 2), ("Pong/clean/db-1", 1)])
def test_any_part_of_a_queued_study_shows_its_missing_runs(tmp_path, part, runs):
    assert sweep(tmp_path, 'games = ["Pong", "Alien"]\nseeds = [0, 1]', "--slurm").status == 0
    rows = json.loads(command("stats", tmp_path / "out" / part, "--json").out)
    assert [(row["game"], row["state"]) for row in rows] == [("Pong", "missing")] * runs
    assert "does not exist" in command("stats", tmp_path / "out/Pon").err


def test_a_dry_run_lists_what_is_left_and_writes_nothing(tmp_path):
    for seed, state in enumerate(["finished", "stopped"]):
        make_run(tmp_path / f"out/Pong/clean/db-{seed}", env="Pong", seed=seed, state=state, num_timesteps=1000)
    before = set(tmp_path.rglob("*")) | {tmp_path / "study.toml"}
    study = 'games = ["pong"]\nseeds = [0, 1, 2]\n[settings]\nnum_timesteps = 1000'
    lines = sweep(tmp_path, study, "--dry-run").out.splitlines()
    assert [line.split()[:3] for line in lines[:3]] == [
        ["Pong/clean/db-0", "skip", "0"],
        ["Pong/clean/db-1", "resume", "700"],
        ["Pong/clean/db-2", "start", "1,000"],
    ]
    assert lines[-1].startswith("Cost: 1.7k steps (6.8k frames)")
    assert "1 to start, 2 to resume" in sweep(tmp_path, study, "--dry-run", "--set", "num_timesteps=2e3").out
    assert "cannot change lr from 0.0001 to 0.5" in sweep(tmp_path, study, "--set", "lr=0.5").err
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("study", "flags", "cause"),
    [
        ("", [], "games must be a list"),
        ('games = "Pong"', [], "games must be a list"),
        ('game = ["Pong"]', [], "Did you mean games?"),
        ('games = ["Brekout"]', [], "Did you mean Breakout?"),
        ('games = ["Pong", "PongNoFrameskip-v4"]', [], "lists 'Pong' twice"),
        ('games = ["ALE/Pong-v5"]', [], "promises sticky actions"),
        ('games = ["Pong"]\nseeds = [true]', [], "seeds must be a list"),
        ('games = ["Pong"]\nvariants = ["boxes"]', [], "Did you mean box?"),
        ('games = ["Pong"]\nbonuses = ["db", "imc"]', [], "unknown bonus 'imc'"),
        ('games = ["Pong"]\n[bonus.icm]', [], "[bonus.icm] is not used"),
        ('games = ["Pong"]\n[settings]\nseeds = [1]', [], "cannot set seeds"),
        ('games = ["Pong"]\n[settings]\ngama = 1', [], "Did you mean gamma?"),
        ('games = ["Pong"]\n[settings]\nnminibatches = 7', [], "does not divide"),
        ('games = ["Pong"]\nbonuses = ["a b", "a/b"]\n[bonus."a b"]\n[bonus."a/b"]', [], "share the folder"),
        ('games = ["CartPole-v1"]\nvariants = ["box"]', [], "applies only to Atari"),
        ('games = ["Pong"]', ["--seeds", "0,1"], "'1' is not among the study's seeds"),
        ('games = ["Pong"]', ["--set", "lr"], "has no value"),
        ('games = ["Pong"]', ["--jobs", "0"], "'0' is not a whole number of at least 1"),
        ('games = ["Pong"]', ["--jobs", "9999"], "needs a CPU for each run"),
        ('games = ["Pong"]', ["--jobs", "2", "--slurm"], "Leave one out"),
        ('games = ["Pong"]\n[game.Alien]', [], '[game."Alien"] is not used'),
        ('games = ["Pong"]\n[game.Pong]\n[game.pong]', [], "Pong has two [game] tables"),
        ('games = ["Pong"]\n[game.Pong]\nseeds = [4]', [], "4 is not among the study's seeds"),
        ('games = ["Pong"]\n[game.Pong]\nbonus = "icm"', [], 'such as [game."Pong".bonus.icm]'),
        ('games = ["Pong"]\n[game.Pong.bonus.icm]', [], '[game."Pong".bonus.icm] is not used'),
        ('games = ["Pong"]\n[game.Pong]\nenv = 3', [], "cannot have env = 3"),
        ('games = ["Pong"]\n[game.Pong]\nsolved = 0.9', [], "solved takes column, at"),
        ('games = ["Pong"]\n[game.Pong]\nsolved = {column = "eprw", at = 1}', [], "Did you mean eprew?"),
        ('games = ["Pong"]\n[game.Pong]\nsolved = {column = "eprew", at = nan}', [], "cannot be at nan"),
        ('games = ["Pong"]\n[settings]\nsolved = {column = "eprew", at = 1}', [], "belongs in its game's table"),
        ('games = ["Pong"]\nseeds = [0, 1]\n[game.Pong]\nseeds = [0]', ["--seeds", "1"], "has no run"),
        ('games = ["a b", "a/b"]\n[game."a b"]\nenv = "Pong"\n[game."a/b"]\nenv = "Pong"', [], "'a/b' and 'a b' would"),
    ],
)
def test_a_bad_study_is_refused_before_anything_is_written(tmp_path, study, flags, cause):
    result = sweep(tmp_path, study, *flags)
    assert (result.status, cause in result.err) == (2, True), result.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("games", "seeds", "cause"),
    [
        (["Pong"], 100_000, "seeds has 100,000 entries, but the limit is 20,000"),
        (["Pong", "Alien"], 15_000, "2 games × 15,000 seeds make more runs than the limit of 20,000"),
    ],
)
def test_a_vast_study_is_refused_with_its_limit(tmp_path, games, seeds, cause):
    result = sweep(tmp_path, f"games = {games}\nseeds = {list(range(seeds))}", "--dry-run")
    assert (result.status, cause in result.err) == (2, True), result.err


def test_a_studys_numbers_are_spelt_as_those_of_train(tmp_path):
    study = 'games = ["Pong"]\nseeds = [1, 1e3]\n[game.Pong]\nsolved = {column = "eprew", at = 1, episodes = 2e1}'
    assert sweep(tmp_path, study, "--slurm", "--seeds", "1e3", "--jobs", "1.0").status == 0
    plan = json.loads((tmp_path / "out/study.json").read_text())
    assert ([run["folder"] for run in plan["runs"]], plan["goals"]["Pong"]["episodes"]) == (["Pong/clean/db-1000"], 20)


@pytest.mark.parametrize(
    ("study", "gigabytes"),
    [
        # Two checkpoints and a model hold each of 7,431,285 weights three times, and Adam's 11,051,432 moments twice.
        ('games = ["Alien"]\nseeds = [0, 1]\n[settings]\nnum_timesteps = 1e5', 2 * 4e-9 * (3 * 7431285 + 2 * 11051432)),
        # The replay's 100,000 frames of 84 × 84 pixels are there three times while a checkpoint is saved.
        ('games = ["Alien"]\nseeds = [0]\nbonuses = ["none"]\n[settings]\nalgo = "dqn"', 3 * 0.7056 + 0.06),
    ],
    ids=["db", "dqn"],
)
def test_a_dry_run_estimates_the_disk(study, gigabytes, tmp_path):
    (estimate,) = re.findall(r"Disk: the finished runs take roughly (.*) GB", sweep(tmp_path, study, "--dry-run").out)
    assert float(estimate) == pytest.approx(gigabytes, rel=0.1)


def test_arrays_fit_slurms_limit_and_hold_every_run_once(tmp_path, monkeypatch):
    assert slurm.MOST_TASKS == 1001
    monkeypatch.setattr(slurm, "MOST_TASKS", 90)
    paper = "sweep", "paper", "--out", tmp_path, "--slurm"
    assert command(*paper, "--games", "Boxing,Zaxxon").status == 0
    first, second, of_random_play = sorted((tmp_path / "slurm").glob("array-*"))
    texts = [script.read_text() for script in (first, second, of_random_play)]
    assert [re.search("--array=(.*)", text)[1] for text in texts] == ["0-89", "0-5", "0-23"]
    assert ["--device=gpu" in text for text in texts] == [True, True, False]
    assert len(set(re.findall(r"--out=\S+", "".join(texts)))) == 120
    assert arguments_of(of_random_play, 23)[0] == f"--out={tmp_path}/Zaxxon/sticky/random-2"
    assert arguments_of(of_random_play, 24) == []

    template = tmp_path / "slurm/template.sbatch"
    edited = template.read_bytes().replace(b"##SBATCH --gres=gpu:1", b"#SBATCH --gpus=a100:1")
    template.write_bytes(edited.replace(b"\n", b"\r\n"))
    assert command(*paper, "--games", "Boxing").status == 0
    assert re.findall(rb"\n#SBATCH (--g.*)", first.read_bytes()) == [b"--gpus=a100:1"]
    assert not of_random_play.exists()


@pytest.mark.parametrize(
    ("device", "arrays"),
    [
        ("auto", [(True, ["Pong"]), (False, ["CartPole-v1"])]),
        ("cpu", [(False, ["CartPole-v1", "Pong"])]),
        ("gpu", [(True, ["CartPole-v1", "Pong"])]),
    ],
)
def test_atari_tasks_request_a_gpu_and_insist_on_it(device, arrays, tmp_path):
    changes = [] if device == "auto" else ["--set", f"device={device}"]
    assert sweep(tmp_path, 'games = ["CartPole-v1", "Pong"]\nseeds = [0]', "--slurm", *changes).status == 0
    scripts = sorted((tmp_path / "out/slurm").glob("array-*"))
    for script, (has_gpu, games) in zip(scripts, arrays, strict=True):
        assert script.read_text().startswith("#!/bin/bash\n#SBATCH --gres=gpu:1\n") == has_gpu
        for task, game in enumerate(games):
            arguments = arguments_of(script, task)
            assert arguments[0].startswith(f"--out={tmp_path}/out/{game}/")
            assert ("--device=gpu" in arguments) == has_gpu


def test_users_text_stays_text_in_a_script_that_passes_shellcheck(tmp_path):
    comment = "it's $(touch x) `id` “quoted” \\ {{python}}\n#SBATCH --mem=0"
    study = f'games = ["Pong"]\nbonuses = ["../$HOME; x"]\n[bonus."../$HOME; x"]\ncomments = {json.dumps(comment)}'
    place = tmp_path / "a b%"
    place.mkdir()
    assert sweep(place, study, "--slurm").status == 0
    script = place / "out/slurm/array-1.sbatch"
    arguments = arguments_of(script, 0)
    assert f"--comments={comment}" in arguments
    assert arguments[0] == f"--out={place}/out/Pong/clean/_HOME_x-0"
    assert f'#SBATCH --output="{tmp_path}/a b%%/out/slurm/logs/%A_%a.txt"\n' in script.read_text()
    checked = run(SHELLCHECK, "--exclude=SC1112,SC2016", script)  # Those remark on what stands within quotes.
    assert (checked.returncode, checked.stdout) == (0, "")


def test_text_that_sbatch_cannot_read_is_refused(tmp_path):
    result = sweep(tmp_path, 'games = ["Pong"]\n[settings]\ncomments = "a\\r\\nb"', "--slurm")
    assert result.status == 2 and not list(tmp_path.glob("out/slurm/array-*"))


def test_the_shipped_slurm_script_passes_shellcheck():
    checked = run(SHELLCHECK, ROOT / "scripts/slurm.sh")
    assert checked.returncode == 0, checked.stdout
