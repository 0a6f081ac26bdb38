"""Study files, dry runs and job scripts: all that needs no training."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppo_db.config.bonus_settings import loss_weight_table
from ppo_db.config.resolve import configure
from ppo_db.studies.slurm import _quoted
from ppo_db.studies.study import read_study, shipped_names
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
    assert (configs["cb"].ext_coeff, configs["cb"].bonus_settings["cb_game_rewards"]) == (0, False)


@pytest.mark.parametrize("name", shipped_names())
def test_the_methods_of_a_shipped_study_all_differ(tmp_path, name):
    tasks = plan_tasks(read_study(name).selected({"seeds": ["0"], "variants": ["clean"]}), tmp_path)
    assert len({json.dumps(task.config.flat()) for task in tasks}) == len(tasks) > 1
    assert name in command("sweep", "misspelt", "--out", tmp_path).err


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
    ],
)
def test_a_bad_study_is_refused_before_anything_is_written(tmp_path, study, flags, cause):
    result = sweep(tmp_path, study, *flags)
    assert (result.status, cause in result.err) == (2, True), result.err
    assert not (tmp_path / "out").exists()


def test_arrays_fit_slurms_limit_and_hold_every_run_once(tmp_path):
    assert command("sweep", "paper", "--out", tmp_path, "--slurm").status == 0
    first, second = sorted((tmp_path / "slurm").glob("array-*"))
    assert "#SBATCH --array=0-1000\n" in first.read_text()
    assert "#SBATCH --array=0-318\n" in second.read_text()
    assert len(set(re.findall(r"--out=\S+", first.read_text() + second.read_text()))) == 1320
    assert arguments_of(second, 318)[0] == f"--out={tmp_path}/Zaxxon/sticky/random-2"
    assert arguments_of(second, 319) == []

    template = tmp_path / "slurm/template.sbatch"
    template.write_bytes(template.read_bytes().replace(b"##SBATCH --gres", b"#SBATCH --gres").replace(b"\n", b"\r\n"))
    assert command("sweep", "paper", "--out", tmp_path, "--slurm", "--games", "Boxing").status == 0
    assert b"\n#SBATCH --gres=gpu:1\n" in first.read_bytes()
    assert not second.exists()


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
    checked = run(SHELLCHECK, script)
    assert (checked.returncode, checked.stdout) == (0, "")


@given(st.lists(st.text(st.characters(min_codepoint=1, codec="utf-8")), min_size=1))
def test_bash_reads_back_any_quoted_word(words):
    script = f"printf '%s\\0' {' '.join(map(_quoted, words))} | od -An -v -tx1"
    assert bytes.fromhex(run("bash", "-c", script).stdout).decode().split("\0")[:-1] == words


def test_the_shipped_slurm_script_passes_shellcheck():
    checked = run(SHELLCHECK, ROOT / "scripts/slurm.sh")
    assert checked.returncode == 0, checked.stdout
