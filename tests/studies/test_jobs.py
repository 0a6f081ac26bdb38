"""`sweep --jobs`, with real processes."""

import json
import os
import re
import signal
import subprocess

import psutil
import pytest

import ppo_db
from ppo_db.compute.machine import Placement, place
from ppo_db.storage.folder import RunFolder
from ppo_db.studies import slots
from tests.support import PPO_DB, TINY_CARTPOLE, assert_same_run, wait_until

SETTINGS = TINY_CARTPOLE | {"nepochs": 1, "nminibatches": 1, "num_timesteps": 64}
STUDY = """
games = ["CartPole-v1"]
bonuses = ["first", "second", "compared", "endless", "also-endless", "waiting"]
[bonus]
first = {eager = true}
second = {eager = true}
compared = {}
endless = {eager = true, num_timesteps = 1e9}
also-endless = {eager = true, num_timesteps = 1e9}
waiting = {}
[settings]
""" + "".join(f"{name} = {value}\n" for name, value in SETTINGS.items() if name != "env")


@pytest.mark.parametrize(
    ("jobs", "quota", "shares"), [(1, 5, [[]]), (2, 5, [[2, 3], [4, 8, 9]]), (2, 2, [[2], [3]]), (0, 5, [])]
)
def test_jobs_divide_the_cpus_that_may_be_used(monkeypatch, jobs, quota, shares):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {2, 3, 4, 8, 9})
    monkeypatch.setattr(slots, "place", lambda: Placement(quota))
    assert slots.cpu_shares(jobs) == shares


def signal_all_but_the_runs(pid):
    """The fork servers must outlive the signal, and the runs stop only if the sweep passes the request on."""
    for process in (*psutil.Process(pid).children(), psutil.Process(pid)):
        process.send_signal(signal.SIGUSR1)


def press_ctrl_c(pid):
    os.killpg(pid, signal.SIGINT)


@pytest.mark.skipif(place().cpus < 2, reason="needs two CPUs")
@pytest.mark.parametrize("stop", [signal_all_but_the_runs, pytest.param(press_ctrl_c, marks=pytest.mark.exhaustive)])
def test_two_jobs_train_as_one_would_on_their_own_cpus_and_a_signal_saves_both(tmp_path, stop):
    (tmp_path / "study.toml").write_text(STUDY)
    runs = tmp_path / "out/CartPole-v1/clean"
    endless = [RunFolder(runs / name) for name in ("endless-0", "also-endless-0")]
    command = [*PPO_DB, "sweep", "study.toml", "--out", "out", "--jobs", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **pipes) as sweep:
        try:
            wait_until(lambda: all(folder.progress.exists() for folder in endless))
            one, other = (os.sched_getaffinity(json.loads(folder.status.read_text())["pid"]) for folder in endless)
        finally:
            stop(sweep.pid)
        output, errors = sweep.communicate(timeout=120)
    assert (sweep.returncode, errors) == (75, "")
    assert one.isdisjoint(other)
    assert [json.loads(folder.status.read_text())["state"] for folder in endless] == ["stopped", "stopped"]
    lines = [re.sub(r"0:\d\d:\d\d$", "TIME", line) for line in output.splitlines()]
    assert lines[:2] == ["[1/6] out/CartPole-v1/clean/first-0 started", "[2/6] out/CartPole-v1/clean/second-0 started"]
    assert "[3/6] out/CartPole-v1/clean/compared-0 finished after TIME" in lines
    assert lines[10] == "Of 6 runs: 3 finished, 2 stopped, 1 waiting."

    ppo_db.train(tmp_path / "alone", **SETTINGS)
    assert_same_run(runs / "compared-0", tmp_path / "alone")
