"""Measurements that need a process of their own. `ask` runs one, as `python -m ppo_db.diagnostics.probes NAME`."""

import json
import re
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import ppo_db
from ppo_db.compute.launcher import connect, without_launcher
from ppo_db.errors import TrainingFailure, UsageError
from ppo_db.quiet import LOG_LEVEL, ONLY_ERRORS, import_tensorflow

_MATRIX_SIDE, _REPEATS = 2048, 40
_DEFAULT_GRADIENTS = 5_500_000
_SECONDS_TO_ANSWER = 120
_LOGGED_ERROR = re.compile(r"^(?:E\d{4} |[\d-]+ [\d:.]+: E ).*?\] (.*?)\.?$", re.MULTILINE)
_SMALL_RUN: dict[str, Any] = {
    "env": "ppo-db/Maze-v0",  # The maze needs no ROM.
    "env_kwargs": {"observation": "image"},
    "bonus": "db",
    "network": "cnn",
    "envs_per_process": 2,
    "nsteps_per_seg": 4,
    "nepochs": 1,
    "nminibatches": 1,
    "workers": 0,
}


def _median_seconds(work: Callable[[], object]) -> float:
    work()  # The first call may trace a graph or open connections.
    return statistics.median(timeit.repeat(work, number=1, repeat=_REPEATS))


def matmul_rate() -> float:
    """Measures the GFLOP/s of a large float32 matrix product, with TensorFlow's default number of threads."""
    import_tensorflow()
    import tensorflow as tf

    product, matrix = tf.function(tf.matmul), tf.random.normal((_MATRIX_SIDE, _MATRIX_SIDE))
    return 2 * _MATRIX_SIDE**3 / _median_seconds(lambda: product(matrix, matrix)[0, 0].numpy()) / 1e9


def devices() -> dict[str, Any]:
    """Reports the devices that TensorFlow finds, and whether a small training update works on the one that it uses."""
    import_tensorflow()
    import tensorflow as tf

    from ppo_db.compute.devices import describe_device, has_bfloat16
    from ppo_db.compute.op_errors import cause_of

    try:
        _update_once()
        failure = ""
    except (tf.errors.OpError, TrainingFailure) as error:
        failure = cause_of(error) if isinstance(error, tf.errors.OpError) else str(error)
    gpus = len(tf.config.list_physical_devices("GPU"))
    found = {"tensorflow": tf.__version__, "gpus": gpus, "bfloat16": has_bfloat16(), "failure": failure}
    return describe_device() | found


def _update_once() -> None:
    config = ppo_db.configure(**_SMALL_RUN)
    with ppo_db.make_envs(config) as envs:
        agent = ppo_db.Agent(config, envs.spec)
        ppo_db.PpoOptimizer(agent, ppo_db.Rollout(envs, agent.actor, config.rollout_steps)).step()


def mpi_library() -> str:
    from ppo_db.compute.mpi import library

    return library()


def all_reduce() -> dict[str, Any] | None:
    """Times how long MPI ranks take to average the default agent's gradients. Only rank 0 answers."""
    communicator, gradients = connect(), np.ones(_DEFAULT_GRADIENTS, np.float32)
    seconds = _median_seconds(lambda: communicator.mean(gradients))
    return {"ranks": communicator.size, "seconds": seconds} if communicator.is_root else None


def ask(probe: Callable[[], Any], launcher: Sequence[str] = ()) -> Any:
    """Calls one of this module's functions in a new process, and returns its result."""
    command = [*launcher, sys.executable, "-m", __name__, probe.__name__]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_SECONDS_TO_ANSWER,
            env=without_launcher() | {LOG_LEVEL: ONLY_ERRORS},
        )
    except subprocess.TimeoutExpired:
        raise TrainingFailure(f"no answer within {_SECONDS_TO_ANSWER} seconds") from None
    if done.returncode:
        lines = [line for line in done.stderr.splitlines() if line.startswith("cause: ")] or [done.stderr.strip()]
        raise TrainingFailure(lines[0].removeprefix("cause: ") or f"exit status {done.returncode}")
    answer = json.loads(done.stdout.splitlines()[-1])
    if isinstance(answer, dict) and answer.get("failure"):  # An op's error may say that cuDNN failed, but not why.
        answer["failure"] = "; ".join(dict.fromkeys([answer["failure"], *_LOGGED_ERROR.findall(done.stderr)]))
    return answer


if __name__ == "__main__":
    try:
        answer = globals()[sys.argv[1]]()
    except (UsageError, ImportError, RuntimeError) as error:
        sys.exit(f"cause: {error}")
    if answer is not None:
        print(json.dumps(answer))
