"""Sets TensorFlow up for this rank's device and CPUs."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from ppo_db.compute import cuda
from ppo_db.compute.engine import Engine
from ppo_db.compute.machine import Placement, cpu_has_bfloat16, cpu_name
from ppo_db.compute.private_apis import release_earlier_agents
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError

_MOST_LANES = 8
_MOST_LANES_FOR_VECTORS = 2
"""A batch of vectors is a single slice, whose graph has few ops that can run in parallel."""
_CPU_SLICE, _LARGE_SLICE = 256, 4096
_KEEPS_ITS_DEVICE = "TensorFlow has already started on the {} in this process, and keeps to it"


def own_device(devices: Sequence[Any], local_rank: int) -> list[Any]:
    """Gives the visible devices to a host's ranks in order. Ranks share them if there are too few."""
    return [devices[local_rank % len(devices)]] if devices else []


def _gpu() -> dict[str, Any] | None:
    return next(map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU")), None)


def on_gpu() -> bool:
    """Whether this process computes on a GPU. The first agent that it makes decides this for all later ones."""
    return _gpu() is not None


def _wants_gpu(config: Config, has_images: bool) -> bool:
    # A GPU takes longer to start a small network's ops than a CPU takes to run them.
    return config.device == "gpu" or (config.device == "auto" and has_images)


def _require_device(config: Config) -> None:
    if config.device == "cpu" and on_gpu():
        raise UsageError(f"device is cpu, but {_KEEPS_ITS_DEVICE.format('GPU')}. Use a new process, or --device auto.")
    if config.device == "gpu" and not on_gpu():
        if tf.config.list_physical_devices("GPU"):
            raise UsageError(
                f"device is gpu, but {_KEEPS_ITS_DEVICE.format('CPU')}. Give its first agent that device too."
            )
        raise UsageError(f"device is gpu, but TensorFlow finds no GPU. {cuda.why_no_gpu()}, or use --device cpu.")


def missed_gpu(config: Config, has_images: bool) -> str:
    """Explains why `--device auto` left a run on the CPU although there seems to be a GPU, or returns "" if not."""
    if on_gpu() or not _wants_gpu(config, has_images):
        return ""
    if tf.config.list_physical_devices("GPU"):
        return f"{_KEEPS_ITS_DEVICE.format('CPU')}. For the GPU, give its first agent device='gpu'."
    if sign := cuda.sign_of_a_gpu():
        return f"{sign}, but TensorFlow finds no GPU. ppo-db doctor says why; --device cpu accepts the CPU."
    return ""


def has_bfloat16() -> bool:
    gpu = _gpu()
    return cpu_has_bfloat16() if gpu is None else gpu.get("compute_capability", (0, 0)) >= (8, 0)


def describe_device() -> dict[str, Any]:
    gpu = _gpu()
    threads = {"threads per op": tf.config.threading.get_intra_op_parallelism_threads()}
    if gpu is None:
        return {"device": cpu_name()} | threads
    return {"device": gpu.get("device_name", "GPU"), "cuDNN": cuda.cudnn_version()} | threads


def profiling(folder: Path) -> contextlib.AbstractContextManager:
    """Writes a TensorFlow trace of what runs inside."""
    return tf.profiler.experimental.Profile(str(folder))


def set_up(config: Config, has_images: bool, placement: Placement, *, insist: bool = True) -> Engine:
    """Configures TensorFlow, and returns an agent's engine. Without `insist`, `config.device` is only a preference."""
    lanes = min(placement.cpus, _MOST_LANES if has_images else _MOST_LANES_FOR_VECTORS)
    # TensorFlow refuses these settings once it has run an op. The earlier ones then stay.
    with contextlib.suppress(RuntimeError):
        usable = tf.config.list_physical_devices("GPU") if _wants_gpu(config, has_images) else []
        gpus = own_device(usable, placement.local_rank)
        tf.config.set_visible_devices(gpus, "GPU")
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
        tf.config.threading.set_inter_op_parallelism_threads(lanes)
        tf.config.threading.set_intra_op_parallelism_threads(placement.cpus // lanes if has_images else 1)
    if insist:
        _require_device(config)
    release_earlier_agents()
    # Arithmetic optimisation would merge sums into AddN, whose result varies from run to run.
    tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})
    tf.config.experimental.enable_tensor_float_32_execution(config.tf32)
    if on_gpu() and config.deterministic:
        tf.config.experimental.enable_op_determinism()

    sliced = has_images and not on_gpu()
    bfloat16 = config.precision == "bfloat16" or (config.precision == "auto" and has_images and has_bfloat16())
    return Engine(
        dtype=tf.bfloat16 if bfloat16 else tf.float32,
        slice_size=config.slice_size or (_CPU_SLICE if sliced else _LARGE_SLICE),
        fewest_slices=2 if sliced else 1,
        lanes=lanes,
        eager=config.eager,
        xla=config.xla,
        direct_calls=not (has_images or on_gpu()),
        # Skipping repeats is not deterministic on a GPU, and its shapes depend on the data, which XLA forbids.
        skips_repeats=config.skip_repeats and sliced and not (config.xla or config.eager),
    )
