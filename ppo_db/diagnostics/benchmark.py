"""Runs `ppo-db train` in another process, and measures its speed and memory."""

import csv
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import tomli_w

from ppo_db.compute.launcher import without_launcher
from ppo_db.compute.machine import cpu_has_bfloat16, cpu_name, memory_limit, place
from ppo_db.config.resolve import configure
from ppo_db.config.run_config import Config
from ppo_db.config.sizes import check_sizes
from ppo_db.config.sources import canonical
from ppo_db.diagnostics.peak_memory import PeakMemory
from ppo_db.errors import TrainingFailure, UsageError
from ppo_db.storage.folder import RunFolder
from ppo_db.version import versions

GFLOP_PER_STEP = 0.436
"""The arithmetic that the networks of the paper's code do for each agent step of its default run."""
PHASES = ("collect", "score", "train")
_SETTINGS_THAT_CHANGE_THE_COST = ("env_kind", "bonus", "network", "algo", "nepochs", "recurrent")
_SECONDS_BETWEEN_SAMPLES = 0.5


def hardware() -> dict[str, Any]:
    cpu = {"cpu": cpu_name(), "cpus": place().cpus, "bfloat16": cpu_has_bfloat16()}
    return cpu | {"memory_gb": memory_limit() / 1e9, "versions": versions()}


def timed_config(updates: int, ranks: int, **settings: Any) -> Config:
    """Returns the settings of a run that makes one update to warm up, and then `updates` more."""
    config = configure(**settings)
    if not config.algorithm.plays:
        raise UsageError(f"{config.algo} takes no env steps to time. A run's progress.csv has its samples/s as tps.")
    if config.algorithm.searches:
        raise UsageError(
            "a search has no training updates to time. Run it, and read its steps/s as tps in progress.csv."
        )
    if "learning_starts" in config.algo_settings and "learning_starts" not in canonical(settings):
        config = config.model_copy(update={"algo_settings": config.algo_settings | {"learning_starts": 0}})
    check_sizes(config, ranks)
    steps = (1 + updates) * ranks * config.envs_per_rank(ranks) * config.rollout_steps
    return config.model_copy(update={"num_timesteps": steps, "max_episodes": 0, "checkpoint_every": 10**9})


def share(config: Config, steps_per_second: float, matmul_gflops: float) -> float | None:
    """Returns the share of the machine's matrix-multiply rate that a run reaches, or None if its cost is unknown."""
    if any(getattr(config, name) != Config.model_fields[name].default for name in _SETTINGS_THAT_CHANGE_THE_COST):
        return None
    return steps_per_second * GFLOP_PER_STEP / matmul_gflops


def time_training(config: Config, launcher: Sequence[str] = ()) -> dict[str, Any]:
    return time_settings(config.flat(), launcher)


def time_settings(
    settings: dict[str, Any], launcher: Sequence[str] = (), *, with_memory: bool = True
) -> dict[str, Any]:
    """Times a run with these settings, whose `num_timesteps` must make two or more whole updates.

    Measuring memory costs over a second of CPU time, mostly during start-up, which then appears slower.
    """
    with tempfile.TemporaryDirectory(prefix="ppo-db-benchmark-") as directory:
        file, folder = Path(directory, "settings.toml"), RunFolder(Path(directory, "run"))
        file.write_text(tomli_w.dumps(settings), "utf-8")
        train = [sys.executable, "-m", "ppo_db", "train", "--config", str(file), "--out", str(folder.path)]
        lines, peak_bytes = _watch([*launcher, *train], with_memory)
        _, *rows = csv.DictReader(folder.progress.read_text().splitlines())
        ranks = json.loads(folder.about.read_text())["ranks"]

    update_ends = [seconds for seconds, line in lines if line.startswith("update ")]
    update_seconds = (update_ends[-1] - update_ends[0]) / len(rows)  # This includes the logging between updates.
    return {
        "steps_per_second": settings["num_timesteps"] / (len(rows) + 1) / update_seconds,
        "update_seconds": update_seconds,
        "phase_seconds": {phase: fmean(float(row[f"secs_{phase}"]) for row in rows) for phase in PHASES},
        "start_up_seconds": update_ends[0] - update_seconds,  # This includes the first update's tracing.
        "checkpoint_seconds": lines[-1][0] - update_ends[-1],
        "peak_memory_gb": peak_bytes / 1e9 if with_memory else None,
        "ranks": ranks,
        "run": [line for _, line in lines if line.startswith(("Env", "Learner", "Batch"))],
    }


def _watch(command: list[str], with_memory: bool) -> tuple[list[tuple[float, str]], int]:
    """Runs the command. Returns each line of its output with the time at which it came, and the peak memory."""
    started = time.perf_counter()
    lines: list[tuple[float, str]] = []

    def note_lines(output: Iterable[str]) -> None:
        lines.extend([(time.perf_counter() - started, line.rstrip()) for line in output])

    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, env=without_launcher()
    ) as process:
        reader = threading.Thread(target=note_lines, args=[process.stdout])
        reader.start()
        memory = PeakMemory(process.pid)
        while reader.is_alive():
            if with_memory:
                memory.sample()
            reader.join(_SECONDS_BETWEEN_SAMPLES)
    if process.returncode:
        raise TrainingFailure(f"the timed run ended with status {process.returncode}. Its message is above.")
    return lines, memory.bytes
