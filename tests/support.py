"""Shared by the tests: tiny runs, in this process and in real ones."""

import csv
import os
import re
import shutil
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np

from ppo_db.config.bonuses.table import BUILT_IN
from ppo_db.config.run_config import setting_names
from ppo_db.storage.model import SavedModel
from scripts.commits import python_path

DATA = Path(__file__).parent / "data"
ROOT = Path(__file__).parent.parent
PPO_DB = [sys.executable, "-m", "ppo_db"]
MPIEXEC = os.environ.get("PPO_DB_TEST_MPIEXEC", str(Path(sys.executable).with_name("mpiexec"))).split()

TINY_ATARI = {
    "envs_per_process": 2,
    "nsteps_per_seg": 4,
    "nminibatches": 2,
    "nepochs": 2,
    "scaling_steps": 20,
    "max_episode_steps": 7,
    "workers": 0,
}
TINY_CARTPOLE = {"env": "CartPole-v1", "envs_per_process": 2, "nsteps_per_seg": 16, "nepochs": 2, "scaling_steps": 20}
TINY_MAZE = TINY_CARTPOLE | {"env": "ppo-db/Maze-v0", "max_episode_steps": 11}
TINY_REPLAY = {"envs_per_process": 2, "nsteps_per_seg": 4, "nsegs_per_env": 2, "scaling_steps": 20, "workers": 0} | {
    "replay_size": 28,
    "learning_starts": 16,
    "batch_size": 4,
}

ATARI_BONUSES = ("db-local", "sprite-count")
ANY_ENV_BONUSES = [name for name in BUILT_IN if name not in ATARI_BONUSES]


def flags(**settings):
    return [word for name, value in settings.items() for word in (f"--{name}", str(value))]


def those_it_has(algo, **settings):
    return {name: value for name, value in settings.items() if name in setting_names(algo)}


def environment():
    return os.environ | {"PYTHONPATH": python_path(ROOT)}


def run(*command, timeout=240, **options):
    options = {"env": environment(), "stdin": subprocess.DEVNULL} | options
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options)


def read_rows(path):
    return list(csv.DictReader(line for line in path.read_text().splitlines() if not line.startswith("#")))


def untimed_rows(path):
    timed = ("tps", "ups", "total_secs", "t")
    return [{k: v for k, v in row.items() if k not in timed and not k.startswith("secs_")} for row in read_rows(path)]


def assert_same_run(one, other):
    for name in ("progress.csv", "monitor.csv"):
        assert untimed_rows(one / name), f"{name} is empty"
        assert untimed_rows(one / name) == untimed_rows(other / name)
    models = ["model.npz"]
    if (one / "eval.csv").exists():
        assert read_rows(one / "eval.csv") == read_rows(other / "eval.csv")
        models.append("best.npz")
    for model in models:
        ours, theirs = SavedModel.read(one / model), SavedModel.read(other / model)
        assert (ours.steps, ours.weights.keys()) == (theirs.steps, theirs.weights.keys())
        for name, weight in ours.weights.items():
            np.testing.assert_array_equal(weight, theirs.weights[name], err_msg=name)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)


def relative_error(ours, expected):
    return np.linalg.norm(np.asarray(ours) - expected) / np.linalg.norm(expected)


def rewound(run_folder, copy):
    """A copy of a run as a job leaves it that is killed just before its last checkpoint."""
    shutil.copytree(run_folder, copy)
    max((copy / "checkpoints").iterdir()).unlink()
    (copy / "model.npz").unlink()
    return copy


def recorded_draw(seed, name, shape):
    """The parity cases draw weights and noise from their names."""
    return np.random.RandomState(zlib.crc32(f"{seed}/{name}".encode())).standard_normal(shape)


def recorded_weight(seed, name, shape):
    draw = recorded_draw(seed, name, shape)
    if len(shape) >= 2:
        return np.float32(draw / np.sqrt(np.prod(shape[:-1])))
    weight = np.float32(name.endswith(("gain", "raw_scale")) + 0.1 * draw)
    return weight.reshape(()) if name.endswith("raw_scale") else weight


def fresh_weights(agent, seed=0):
    """Moves every trainable weight, so that no bias is 0 and no gain is 1, and returns all weights in float64."""
    rng = np.random.default_rng(seed)
    for weight in agent.trainable_weights():
        weight.assign_add(np.float32(0.02 * rng.standard_normal(weight.shape)))
    return {name: np.float64(value) for name, value in agent.get_state().items()}


def assert_documented(run_folder):
    glossary = set(re.findall(r"`(\w+)`", (ROOT / "docs/columns.md").read_text()))
    for table in run_folder.glob("*.csv"):
        names = {re.sub("^info_.*", "info_KEY", name) for row in read_rows(table)[:1] for name in row}
        columns = {re.sub(r"^leg_\d+", "leg_N", re.sub("_of_.*", "_of_AGENT", name)) for name in names}
        assert columns <= glossary, columns - glossary
