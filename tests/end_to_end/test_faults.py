"""Real jobs, interrupted and broken in every way that a cluster knows."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import ppo_db
from ppo_db.cli.main import main
from ppo_db.storage.checkpoints import load_checkpoint
from ppo_db.storage.folder import RunFolder
from tests.support import (
    MPIEXEC,
    PPO_DB,
    TINY_CARTPOLE,
    assert_same_run,
    environment,
    flags,
    read_rows,
    run,
    wait_until,
)

TWO_RANKS = (*MPIEXEC, "-n", "2")


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Job:
    """An endless run, which is well under way once it is made."""

    def __init__(self, tmp_path, launcher, settings):
        self.folder, self.errors = tmp_path / "run", tmp_path / "errors.txt"
        settings = TINY_CARTPOLE | {"num_timesteps": 1e9, "workers": 1, "out": self.folder} | settings
        with self.errors.open("w") as errors:
            self.process = subprocess.Popen(
                [*launcher, *PPO_DB, "train", *flags(**settings)],
                **{"stdin": subprocess.DEVNULL, "stdout": errors, "stderr": errors},
                env=environment(),
                start_new_session=True,
            )
        self.processes = [psutil.Process(self.process.pid)]

    def wait_for_updates(self):
        wait_until(lambda: self.process.poll() is not None or self.status().get("update", 0) >= 2)
        assert self.process.poll() is None, self.errors.read_text()
        self.processes += self.processes[0].children(recursive=True)

    def status(self):
        return json.loads(path.read_text()) if (path := self.folder / "status.json").exists() else {}

    def worker(self):
        return next(process for process in self.processes if "ppo_db_envs.vector.worker" in process.cmdline())

    def second_rank(self):
        ranks = [process for process in self.processes if process.cmdline()[:3] == PPO_DB]
        return next(process for process in ranks if process.pid != self.status()["pid"])

    def end(self):
        """Exit status and output, once no process is left and the last checkpoint is known to be whole."""
        status = self.process.wait(120)
        wait_until(lambda: not any(map(alive, self.processes)), 30)
        assert load_checkpoint(RunFolder(self.folder), pytest.fail)
        assert "Traceback" not in self.errors.read_text()
        return status, self.errors.read_text()


@pytest.fixture
def start(tmp_path):
    jobs = []

    def start(launcher=(), **settings):
        jobs.append(Job(tmp_path, launcher, settings))
        jobs[-1].wait_for_updates()
        return jobs[-1]

    yield start
    for process in (process for job in jobs for process in job.processes if alive(process)):
        process.kill()


def faulty(tmp_path, fault, rank=-1):
    keywords = {"fault": fault, "trigger": str(tmp_path / "trigger"), "rank": rank}
    return {"env": "tests.toys:Faulty-v0", "env_kwargs": json.dumps(keywords), "timeout": 3}


@pytest.mark.parametrize("sent", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.exhaustive)])
def test_a_signal_to_the_whole_group_saves_the_last_update(start, sent):
    job = start()
    with pytest.raises(ppo_db.UsageError, match="another job is training"):
        ppo_db.train(job.folder, resume=True)
    for process in job.processes:
        process.send_signal(sent)
    status, output = job.end()
    assert (status, job.status()["state"]) == (75, "stopped")
    assert f"Stopped by {sent.name}, and saved update {len(read_rows(job.folder / 'progress.csv'))}." in output


def test_a_long_update_is_abandoned_and_resumes_exactly(tmp_path, monkeypatch):
    settings = TINY_CARTPOLE | {"num_timesteps": 128}
    ppo_db.train(tmp_path / "whole", **settings)
    calls, collect = [], ppo_db.Rollout.collect

    def collect_until_signalled(*arguments):
        calls.append(trajectory := collect(*arguments))
        if len(calls) == 3:
            signal.raise_signal(signal.SIGTERM)
        return trajectory

    monkeypatch.setattr("ppo_db.jobs.trainer.QUICK_UPDATE_SECONDS", 0)
    monkeypatch.setattr(ppo_db.Rollout, "collect", collect_until_signalled)
    assert ppo_db.train(tmp_path / "broken", **settings).steps == 64
    assert ppo_db.train(tmp_path / "broken", resume=True).state == "finished"
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_sigusr1_to_the_launcher_saves_all_ranks_and_only_as_many_may_go_on(start):
    job = start(TWO_RANKS)
    job.process.send_signal(signal.SIGUSR1)
    status, output = job.end()
    assert status == 75
    assert f"Stopped by SIGUSR1, and saved update {len(read_rows(job.folder / 'progress.csv'))}." in output
    advice = f"Continue with: mpiexec -n 2 ppo-db train --out {job.folder} --resume"
    assert f"{advice}\n" in output
    with pytest.raises(ppo_db.UsageError, match=r"has 2 rank\(s\), but this job has 1.* add --change-ranks") as refusal:
        ppo_db.train(job.folder, resume=True)
    assert str(refusal.value).endswith(advice)


def test_max_time_stops_and_saves(tmp_path):
    result = ppo_db.train(tmp_path, **TINY_CARTPOLE, num_timesteps=1e9, max_time="2s")
    assert result.state == "stopped"
    assert load_checkpoint(RunFolder(tmp_path), pytest.fail)["optimizer"]["steps"] == result.steps


def test_sigkill_leaves_no_worker_and_no_lock(start, tmp_path):
    job = start(**faulty(tmp_path, "hang"))
    (tmp_path / "trigger").touch()
    shared = [region.path for region in job.worker().memory_maps(grouped=False) if "s" in region.perms]
    job.process.kill()
    assert job.end()[0] == -signal.SIGKILL
    assert "/memfd:ppo-db" in shared  # Nameless, so it ends with the last process that holds it.
    assert not [path for path in shared if path.startswith("/dev/shm")]
    (tmp_path / "trigger").unlink()
    assert ppo_db.train(job.folder, resume=True, num_timesteps=64).state == "finished"


@pytest.mark.parametrize(
    ("sent", "cause"), [(signal.SIGKILL, "died: it was killed by SIGKILL"), (signal.SIGSTOP, "is hung")]
)
def test_a_dead_or_hung_worker(start, sent, cause):
    job = start(timeout=3)
    (worker := job.worker()).send_signal(sent)
    status, output = job.end()
    assert (status, job.status()["state"]) == (1, "failed")
    assert f"env worker 0 (pid {worker.pid}) {cause}" in output


def test_an_env_that_raises_on_one_rank_ends_both(start, tmp_path):
    job = start(TWO_RANKS, **faulty(tmp_path, "raise", rank=1))
    (tmp_path / "trigger").touch()
    status, output = job.end()
    assert status != 0
    assert "rank 1: env 0 failed: KeyError: 'no such lever'" in output
    assert job.status()["state"] == "failed"


def test_a_dead_rank(start):
    job = start(TWO_RANKS)
    job.second_rank().kill()
    status, output = job.end()
    assert status != 0
    assert "signal 9" in output


def test_a_hung_rank_dumps_its_stack(start, tmp_path):
    job = start(TWO_RANKS, **faulty(tmp_path, "hang", rank=1), workers=0)
    (tmp_path / "trigger").touch()
    status, output = job.end()
    assert status != 0
    assert "rank 1 is hung" in output
    assert "toys.py" in (job.folder / "log-rank001.txt").read_text()


def test_a_frozen_rank_is_noticed_by_the_other(start):
    job = start(TWO_RANKS, timeout=3, workers=0)
    job.second_rank().suspend()
    status, output = job.end()
    assert status != 0
    assert "another rank is hung" in output


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always full device")
def test_a_full_disk(start):
    job = start(checkpoint_every=5)

    def fill_disk():
        with contextlib.suppress(FileExistsError):
            (job.folder / ".model.npz.part").symlink_to("/dev/full")
            return True

    wait_until(fill_disk)
    status, output = job.end()
    assert status == 1
    assert "model.npz: No space left on device" in output


def test_nan_names_its_term_and_keeps_the_last_good_checkpoint(tmp_path, capsys):
    settings = flags(**TINY_CARTPOLE, bonus="tests.toy_bonuses:Diverges", checkpoint_every=1, out=tmp_path)
    assert main(["train", *settings]) == 1
    assert "fuse_loss is nan" in capsys.readouterr().err
    assert load_checkpoint(RunFolder(tmp_path), pytest.fail)["optimizer"]["updates"] == 1


def test_a_launcher_of_another_mpi_is_refused_before_anything_is_written(tmp_path):
    for variable in ("OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"):
        result = run(*PPO_DB, "train", "--out", tmp_path / "run", env=environment() | {variable: "2"})
        assert result.returncode == 2
        assert "does not match the MPI library" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_closed_stdout_does_not_stop_training(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*PPO_DB, "train", *flags(**TINY_CARTPOLE, num_timesteps=96, out=tmp_path)]
    assert subprocess.run(command, stdout=writer, timeout=240).returncode == 0
    os.close(writer)
    assert len(read_rows(tmp_path / "progress.csv")) == 3
