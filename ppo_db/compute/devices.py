"""Chooses an agent's device and, for training and for commands, sets TensorFlow up for it and for this rank's CPUs."""

import contextlib
import contextvars
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from ppo_db.compute import cuda
from ppo_db.compute.engine import Engine
from ppo_db.compute.machine import Placement, cpu_has_bfloat16, cpu_name
from ppo_db.compute.private_apis import release_earlier_agents
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError
from ppo_db.quiet import LOG_LEVEL, NOTHING, ONLY_ERRORS, without_notices

_MOST_LANES = 8
_MOST_LANES_FOR_VECTORS = 2
"""A batch of vectors is a single slice, whose graph has few ops that can run in parallel."""
_CPU_SLICE, _LARGE_SLICE = 256, 4096
_GPU_IS_HIDDEN = "TensorFlow has already started on the CPU in this process, and keeps to it"
_avoids_gpu = contextvars.ContextVar("avoids_gpu", default=False)


def own_device(devices: Sequence[Any], local_rank: int) -> list[Any]:
    """Gives the visible devices to a host's ranks in order. Ranks share them if there are too few."""
    return [devices[local_rank % len(devices)]] if devices else []


def _present_gpus() -> list[Any]:
    with without_notices():  # The first call starts CUDA, which complains on a machine without a GPU.
        return tf.config.list_physical_devices("GPU")


def _gpu() -> dict[str, Any] | None:
    return next(map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU")), None)


def on_gpu() -> bool:
    """Whether ops run on a GPU here: TensorFlow has one, and the caller is not within `_on_the_cpu`."""
    return not _avoids_gpu.get() and _gpu() is not None


@contextlib.contextmanager
def _on_the_cpu() -> Iterator[None]:
    """Keeps ops and new weights off a GPU that stays visible to the rest of the program."""
    earlier = _avoids_gpu.set(True)
    try:
        with tf.device("CPU"):
            yield
    finally:
        _avoids_gpu.reset(earlier)


def _wants_gpu(config: Config, has_images: bool) -> bool:
    # A GPU takes longer to start a small network's ops than a CPU takes to run them.
    return config.device == "gpu" or (config.device == "auto" and has_images)


def _require_gpu() -> None:
    if on_gpu():
        return
    if _present_gpus():
        raise UsageError(f"device is gpu, but {_GPU_IS_HIDDEN}. Give its first run that device too.")
    raise UsageError(f"device is gpu, but TensorFlow finds no GPU. {cuda.why_no_gpu()}, or use --device cpu.")


def missed_gpu(config: Config, has_images: bool) -> str:
    """Explains why `--device auto` left a run on the CPU although there seems to be a GPU, or returns "" if not."""
    if on_gpu() or not _wants_gpu(config, has_images):
        return ""
    if _present_gpus():
        return f"{_GPU_IS_HIDDEN}. For the GPU, give its first run device='gpu'."
    if sign := cuda.sign_of_a_gpu():
        return f"{sign}, but TensorFlow finds no GPU. ppo-db doctor says why; --device cpu accepts the CPU."
    return ""


def has_bfloat16() -> bool:
    gpu = _gpu() if on_gpu() else None
    return cpu_has_bfloat16() if gpu is None else gpu.get("compute_capability", (0, 0)) >= (8, 0)


def describe_device() -> dict[str, Any]:
    gpu = _gpu() if on_gpu() else None
    threads = {"threads per op": tf.config.threading.get_intra_op_parallelism_threads()}
    if gpu is None:
        return {"device": cpu_name()} | threads
    return {"device": gpu.get("device_name", "GPU"), "cuDNN": cuda.cudnn_version()} | threads


def profiling(folder: Path) -> contextlib.AbstractContextManager:
    """Writes a TensorFlow trace of what runs inside."""
    return tf.profiler.experimental.Profile(str(folder))


def set_up(config: Config, has_images: bool, placement: Placement, *, insist: bool = True) -> Engine:
    """Configures TensorFlow for the whole process, and returns an agent's engine. Only training and commands may."""
    threads = _threads(has_images, placement)
    # TensorFlow refuses these settings once it has run an op. The earlier ones then stay.
    with contextlib.suppress(RuntimeError):
        present = _present_gpus()
        gpus = own_device(present if _wants_gpu(config, has_images) else [], placement.local_rank)
        tf.config.set_visible_devices(gpus, "GPU")
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
        tf.config.threading.set_inter_op_parallelism_threads(threads)
        tf.config.threading.set_intra_op_parallelism_threads(placement.cpus // threads if has_images else 1)
    release_earlier_agents()
    if os.environ.get(LOG_LEVEL) in (ONLY_ERRORS, NOTHING):
        tf.get_logger().setLevel("ERROR")
    # Arithmetic optimisation would merge sums into AddN, whose result varies from run to run.
    tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})
    tf.config.experimental.enable_tensor_float_32_execution(config.tf32)
    engine = engine_for(config, has_images, placement, insist=insist)
    if engine.on_gpu and config.deterministic:
        tf.config.experimental.enable_op_determinism()
    return engine


def engine_for(config: Config, has_images: bool, placement: Placement, *, insist: bool = True) -> Engine:
    """Returns an agent's engine, and leaves TensorFlow as it is. Without `insist`, a GPU is only a preference."""
    _present_gpus()
    if insist and config.device == "gpu":
        _require_gpu()
    gpu = _wants_gpu(config, has_images) and on_gpu()
    placed = _on_the_cpu if not gpu and _gpu() else contextlib.nullcontext
    with placed():
        bfloat16 = config.precision == "bfloat16" or (config.precision == "auto" and has_images and has_bfloat16())
    sliced = has_images and not gpu
    merges_sums = tf.config.optimizer.get_experimental_options().get("arithmetic_optimization", True)
    return Engine(
        dtype=tf.bfloat16 if bfloat16 else tf.float32,
        slice_size=config.slice_size or (_CPU_SLICE if sliced else _LARGE_SLICE),
        fewest_slices=2 if sliced else 1,
        lanes=1 if gpu else _threads(has_images, placement),
        eager=config.eager,
        xla=config.xla,
        direct_calls=not (has_images or gpu),
        # Skipping repeats is not deterministic on a GPU, and its shapes depend on the data, which XLA forbids.
        skips_repeats=config.skip_repeats and sliced and not (config.xla or config.eager),
        on_gpu=gpu,
        placed=placed,
        needs_own_options=merges_sums and not gpu,
    )


def _threads(has_images: bool, placement: Placement) -> int:
    return min(placement.cpus, _MOST_LANES if has_images else _MOST_LANES_FOR_VECTORS)
