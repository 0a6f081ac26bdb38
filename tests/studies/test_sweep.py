"""A part of the study `smoke`, trained by real processes, and what other programs make of its files."""

import json
import os
import signal
import subprocess
import time

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ppo_db import load_runs
from ppo_db.storage.claim import Claim
from ppo_db.storage.folder import RunFolder, Status
from tests.analysis.browser import browser, needs_browser
from tests.analysis.synthetic import command, make_run
from tests.support import PPO_DB, read_rows, run, wait_until

SMALLER = ("num_timesteps=192", "nsteps_per_seg=8", "max_episode_steps=8", "scaling_steps=10", "eager=true")
PART = ("--seeds", "1", "--variants", "box", *(f"--set={setting}" for setting in SMALLER))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Killed in its first run. Its second is then trained as a Slurm task, and the sweep is run again."""
    out = tmp_path_factory.mktemp("sweep") / "smoke"
    sweep = [*PPO_DB, "sweep", "smoke", "--out", out, *PART]
    with subprocess.Popen(sweep, stdout=subprocess.DEVNULL, start_new_session=True) as killed:
        try:
            wait_until((out / "Alien/box/db-1/checkpoints/update-000000002.npz").exists)
        finally:
            os.killpg(killed.pid, signal.SIGKILL)
    assert load_runs(out).summary.state.tolist() == ["running", "missing"]

    assert command("sweep", "smoke", "--out", out, *PART, "--bonuses=random", "--slurm").status == 0
    slurm = {"SLURM_JOB_ID": "8", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "0", "SLURM_NTASKS": "1"}
    task = run("bash", out / "slurm/array-1.sbatch", env=os.environ | slurm, cwd="/")
    assert task.returncode == 0, task.stderr
    assert load_runs(out).summary.state.tolist()[1] == "finished"

    again = run(*sweep)
    assert again.returncode == 0, again.stderr
    assert "Skipping what is finished: 1 of 2" in again.stdout
    assert "Resuming after update" in again.stdout
    return out


def test_a_killed_sweep_finishes_with_the_right_runs(study):
    tables = load_runs(study)
    assert tables.summary[["game", "variant", "method", "seed", "state"]].to_numpy().tolist() == [
        ["Alien", "box", "db", 1, "finished"],
        ["Alien", "box", "random", 1, "finished"],
    ]
    assert tables.progress.query("method == 'db'").tcount.tolist() == [32, 64, 96, 128, 160, 192]
    episodes = tables.episodes
    late, floor = episodes.query("method == 'db' and step > 0.9 * 192"), episodes.query("method == 'random'")
    assert tables.summary.final_score.tolist() == pytest.approx([late.score.mean(), floor.score.mean()])


def test_tensorboard_reads_every_update_once(study):
    folder = RunFolder(study / "Alien/box/db-1")
    events = EventAccumulator(str(folder.events.parent)).Reload().Scalars("bonus_mean")
    rows = read_rows(folder.progress)
    assert [event.step for event in events] == [int(row["tcount"]) for row in rows]
    assert [event.value for event in events] == pytest.approx([float(row["bonus_mean"]) for row in rows])


def test_the_episodes_are_in_the_monitor_format_of_stable_baselines3(study):
    """This reads them by the steps of its `load_results`, which cannot be imported without PyTorch."""
    (path,) = (study / "Alien/box/db-1").glob("*monitor.csv")
    with path.open() as file:
        first_line = file.readline()
        episodes = pd.read_csv(file, index_col=None)
    assert first_line[0] == "#"
    episodes["t"] += json.loads(first_line[1:])["t_start"]
    assert episodes.t.between(time.time() - 3600, time.time()).all()
    assert episodes.t.is_monotonic_increasing  # It sorts by time, which must keep the order across the resume.
    assert episodes.l.tolist() == [8] * 24
    assert episodes.r.tolist() == load_runs(path.parent).episodes.score.tolist()


@needs_browser
def test_the_report_opens_in_a_browser_and_its_video_plays(study, tmp_path):
    assert command("video", study / "Alien/box/db-1", "--steps", 5).status == 0
    assert command("report", study, "--out", tmp_path / "report.html").status == 0
    with browser(tmp_path / "profile") as page:
        page.open(tmp_path / "report.html")
        played = page.evaluate(
            """const video = document.querySelector("video");
            return new Promise((resolve, reject) => {
                video.onended = () => resolve([video.videoWidth, video.currentTime]);
                video.play().catch(reject);
            });"""
        )
        assert played == [708, pytest.approx(5 / 15, abs=0.07)]
        assert page.evaluate("return [...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        assert page.console() == []
        assert [url for url in page.requests() if not url.startswith("data:")] == [(tmp_path / "report.html").as_uri()]


def test_a_failed_run_stops_no_other_and_a_busy_one_is_waited_for(tmp_path):
    (tmp_path / "study.toml").write_text('games = ["Pong"]\nseeds = [0, 1, 2]\n[settings]\nnum_timesteps = 300')
    busy = make_run(tmp_path / "Pong/clean/db-0", env="Pong", state="running")
    for seed in (1, 2):
        make_run(tmp_path / f"Pong/clean/db-{seed}", env="Pong", seed=seed, state="stopped")  # With no checkpoint.
    claim = Claim(busy, resume=True)
    sweep = [*PPO_DB, "sweep", tmp_path / "study.toml", "--out", tmp_path]
    with subprocess.Popen(sweep, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        assert process.stdout.readline().startswith("Another job is training")
        busy.write_status(Status("finished"))
        claim.release()
        output = process.stdout.read()
    assert process.returncode == 1
    assert output.count("cannot resume") == 2
    assert "Of 3 runs: 1 finished, 2 failed." in output
