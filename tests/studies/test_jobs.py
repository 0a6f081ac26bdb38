"""`sweep --jobs`, with real processes."""

import json
import os
import re
import signal
import subprocess

import pytest

from ppo_db.compute.machine import Placement, place
from ppo_db.storage.folder import RunFolder
from ppo_db.studies import slots
from tests.support import PPO_DB, TINY_CARTPOLE, assert_same_run, flags, run, wait_until

needs_two_cpus = pytest.mark.skipif(place().cpus < 2, reason="needs two CPUs")
SETTINGS = {name: value for name, value in TINY_CARTPOLE.items() if name != "env"}


def sweep_command(tmp_path, steps):
    settings = "".join(f"{name} = {value}\n" for name, value in SETTINGS.items())
    study = f'games = ["CartPole-v1"]\nseeds = [0, 1, 2]\n[settings]\nnum_timesteps = {steps}\n{settings}'
    (tmp_path / "study.toml").write_text(study)
    return [*PPO_DB, "sweep", "study.toml", "--out", "out", "--jobs", "2"]


@pytest.mark.parametrize(
    ("jobs", "quota", "shares"), [(1, 5, [[]]), (2, 5, [[2, 3], [4, 8, 9]]), (2, 2, [[2], [3]]), (0, 5, [])]
)
def test_jobs_divide_the_cpus_that_may_be_used(monkeypatch, jobs, quota, shares):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {2, 3, 4, 8, 9})
    monkeypatch.setattr(slots, "place", lambda: Placement(quota))
    assert slots.cpu_shares(jobs) == shares


@needs_two_cpus
def test_a_run_among_others_equals_one_trained_alone(tmp_path):
    result = run(*sweep_command(tmp_path, 96), cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    lines = [re.sub(r"0:\d\d:\d\d$", "TIME", line) for line in result.stdout.splitlines()]
    assert lines[:2] == ["[1/3] out/CartPole-v1/clean/db-0 started", "[2/3] out/CartPole-v1/clean/db-1 started"]
    assert "[3/3] out/CartPole-v1/clean/db-2 finished after TIME" in lines
    assert lines[6] == "Of 3 runs: 3 finished."
    alone = flags(**TINY_CARTPOLE, bonus="db", seed=2, num_timesteps=96, out=tmp_path / "alone")
    assert run(*PPO_DB, "train", *alone).returncode == 0
    assert_same_run(tmp_path / "out/CartPole-v1/clean/db-2", tmp_path / "alone")


@needs_two_cpus
@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGINT), (os.killpg, signal.SIGUSR1)])
def test_runs_have_their_own_cpus_and_a_signal_saves_them_all(tmp_path, send, number):
    folders = [RunFolder(tmp_path / f"out/CartPole-v1/clean/db-{seed}") for seed in (0, 1)]
    command = sweep_command(tmp_path, 10**9)
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, start_new_session=True) as sweep:
        try:
            wait_until(lambda: all(folder.progress.exists() for folder in folders))
            one, other = (os.sched_getaffinity(json.loads(folder.status.read_text())["pid"]) for folder in folders)
        finally:
            send(sweep.pid, number)
        assert sweep.wait(120) == 75
        assert [json.loads(folder.status.read_text())["state"] for folder in folders] == ["stopped", "stopped"]
        assert "Of 3 runs: 2 stopped, 1 waiting." in sweep.stdout.read()
    assert one.isdisjoint(other)
