"""Kills a small run with SIGKILL at random moments, and checks that it ends as an unbroken run does."""

import argparse
import contextlib
import csv
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

from ppo_db.config.run_config import setting_names
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.model import SavedModel

SMALL = {"envs_per_process": 2, "nsteps_per_seg": 8, "nsegs_per_env": 1, "max_episode_steps": 21, "scaling_steps": 50}
SMALL |= {"nminibatches": 2, "nepochs": 2, "replay_size": 24, "learning_starts": 16, "batch_size": 4}
"""The settings of a small run. A replay buffer of this size wraps around within the first few updates."""
MOMENTS = ("save", "update", "start-up", "update", "save")


def small_flags(algo: str) -> list[str]:
    """Returns the flags of a small run, leaving out the settings that the algorithm does not have."""
    return [f"--{name}={value}" for name, value in SMALL.items() if name in setting_names(algo)]


def untimed(path: Path) -> list[dict[str, str]]:
    """Reads a CSV file of a run, without the columns that measure time."""
    rows = csv.DictReader(line for line in path.read_text().splitlines() if not line.startswith("#"))
    return [{k: v for k, v in row.items() if "secs" not in k and k not in ("tps", "ups", "t")} for row in rows]


def differences(one: RunFolder, other: RunFolder) -> list[str]:
    ours, theirs = SavedModel.read(one.path).weights, SavedModel.read(other.path).weights
    tables = [
        name for name in ("progress.csv", "monitor.csv") if untimed(one.path / name) != untimed(other.path / name)
    ]
    return tables + [name for name in ours if not np.array_equal(ours[name], theirs[name])]


def half_written(folder: RunFolder) -> bool:
    """Whether a checkpoint is unfinished. Until a job's first save, this may be one that an earlier kill left."""
    return any(folder.checkpoints.glob(".*.part"))


def kill_once(command: list[str], folder: RunFolder, moment: str, rng: random.Random) -> None:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:

        def wait_for(condition: Callable[[], bool]) -> None:
            while not condition():
                if job.poll() is not None:
                    sys.exit(f"the job ended by itself, with status {job.returncode}")

        if moment == "start-up":
            time.sleep(rng.uniform(0, 6))
        else:
            for _ in range(2):  # A checkpoint lies between them, so the run moves on.
                wait_for(lambda: bool(job.stdout and job.stdout.readline().startswith("update ")))
            time.sleep(rng.uniform(0, 0.6))
        if moment == "save":
            wait_for(lambda: half_written(folder))
        # A launcher's ranks would outlive it.
        for process in [*psutil.Process(job.pid).children(recursive=True), job] if "mpiexec" in command[0] else [job]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to ppo-db train.")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--algo", default="ppo")
    options, others = parser.parse_known_args()
    small = small_flags(options.algo)
    launcher = [str(Path(sys.executable).with_name("mpiexec")), "-n", str(options.ranks)] if options.ranks > 1 else []
    train = [*launcher, sys.executable, "-m", "ppo_db", "train", "--algo", options.algo, *small, *others, "--resume"]
    rng, saves_hit = random.Random(0), 0
    with tempfile.TemporaryDirectory() as directory:
        whole, broken = RunFolder(Path(directory, "whole")), RunFolder(Path(directory, "broken"))
        for kill in range(options.kills):
            moment = MOMENTS[kill % len(MOMENTS)]
            kill_once([*train, "--out", str(broken.path), "--checkpoint-every", "1"], broken, moment, rng)
            saves_hit += moment != "start-up" and half_written(broken)
        updates = len(untimed(broken.progress)) + 2
        steps = updates * int(untimed(broken.progress)[0]["tcount"])
        for folder in (broken, whole):
            ending = ["--out", str(folder.path), "--num_timesteps", str(steps), "--quiet"]
            subprocess.run([*train, *ending], check=True)
        found = differences(whole, broken)
    print(f"{options.kills} kills in {updates} updates, {saves_hit} of them with a checkpoint half written.")
    if found:
        sys.exit(f"The runs differ in: {', '.join(found)}")
    print("Rows, episodes and weights equal those of the unbroken run.")


if __name__ == "__main__":
    main()
