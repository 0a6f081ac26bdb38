"""Checks what training needs. Each check says what it found and, unless all is well, what the user can do."""

import mmap
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from ppo_db.compute import cuda
from ppo_db.compute.machine import cpu_name, memory_limit, place
from ppo_db.diagnostics import probes
from ppo_db.errors import TrainingFailure
from ppo_db_envs import AtariEnv
from ppo_db_envs.atari.games import single_player_games
from ppo_db_envs.vector.shmem import nameless_file

_DEFAULT_RUN_BYTES, _SHARED_BYTES = 2e9, 2**24


class Finding(NamedTuple):
    level: Literal["ok", "note", "problem"]
    found: str
    fix: str = ""


def check_roms() -> Finding:
    try:
        AtariEnv("Breakout").reset(seed=0)
    except Exception as error:
        return Finding("problem", f"Breakout does not load: {error}", "Unset ALE_ROMS_DIR, or reinstall ale-py.")
    return Finding("ok", f"{len(single_player_games())} single-player Atari games are installed")


def check_mpi() -> Finding:
    install = 'Load your site\'s MPI module or, in your ppo-db checkout, run: pip install ".[mpich]"'
    try:
        library = probes.ask(probes.mpi_library)
    except TrainingFailure:
        return Finding("note", "no MPI library was found, so a run can use only one rank", install)
    beside_python = str(Path(sys.executable).parent)
    launcher = shutil.which("mpiexec", path=beside_python) or shutil.which("mpiexec")
    if launcher is None:
        return Finding("note", f"found {library}, but no mpiexec", "Put MPI's bin folder on PATH, or launch with srun.")
    try:
        probes.ask(probes.all_reduce, [launcher, "-n", "2"])
    except TrainingFailure as error:
        return Finding("problem", f"{launcher} cannot run two ranks of {library}: {error}", "See docs/cluster.md.")
    found = f"{library}; {launcher} ran two ranks"
    if (first := shutil.which("mpiexec")) and not os.path.samefile(first, launcher):  # noqa: PTH121
        return Finding("note", f"{found}, but PATH has {first}", f"Launch with {launcher}, or see docs/cluster.md.")
    return Finding("ok", found)


def check_devices() -> Finding:
    on_the_cpu = "Add --device cpu to train without the GPU. docs/cluster.md says which GPUs TensorFlow supports."
    try:
        seen = probes.ask(probes.devices)
    except TrainingFailure as error:
        fix = on_the_cpu if cuda.sign_of_a_gpu() else "Reinstall ppo-db in a new environment."
        return Finding("problem", f"TensorFlow does not load, or does not finish an update: {error}", fix)
    found = f"TensorFlow {seen['tensorflow']}, {seen['gpus']} GPU(s), {'with' if seen['bfloat16'] else 'no'} bfloat16"
    if seen["failure"]:
        fix = on_the_cpu if seen["gpus"] else "Reinstall ppo-db in a new environment."
        return Finding("problem", f"{found}; an update fails on {seen['device']}: {seen['failure']}", fix)
    found += f"; ran an update on {seen['device']}"
    if not seen["gpus"] and (sign := cuda.sign_of_a_gpu()):
        return Finding("note", f"{found}, although {sign}", cuda.why_no_gpu())
    return Finding("ok", found)


def check_cpus() -> Finding:
    allowed, present = place().cpus, os.cpu_count() or 1
    found = f"this process may use {allowed} of {present} ({cpu_name()})"
    if allowed == 1 < present:
        return Finding("note", found, "Ask for more: --cpus-per-task (Slurm), --cpus (Docker), --bind-to none (MPI).")
    return Finding("ok", found)


def check_memory() -> Finding:
    found = f"this process may use {memory_limit() / 1e9:.1f} GB"
    if memory_limit() < _DEFAULT_RUN_BYTES:
        return Finding("note", f"{found}, but the default run needs up to 2 GB", "Lower --envs_per_process.")
    return Finding("ok", found)


def check_shared_memory() -> Finding:
    try:
        with nameless_file() as file:
            file.write(bytes(_SHARED_BYTES))
            file.flush()
            mmap.mmap(file.fileno(), 0).close()
    except OSError as error:
        return Finding("problem", f"cannot be allocated: {error.strerror}", "Raise ulimit -f, or use --workers 0.")
    return Finding("ok", "env workers can use it, whatever the size of /dev/shm")


CHECKS: dict[str, Callable[[], Finding]] = {
    "ROMs": check_roms,
    "MPI": check_mpi,
    "Devices": check_devices,
    "CPUs": check_cpus,
    "Memory": check_memory,
    "Shared memory": check_shared_memory,
}
