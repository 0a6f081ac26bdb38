"""The CPUs and memory that this process may really use."""

import contextlib
import os
import platform
import resource
import socket
from pathlib import Path
from typing import NamedTuple

import psutil

from ppo_db.compute.communicator import Communicator

_CGROUPS = Path("/sys/fs/cgroup")


class Placement(NamedTuple):
    """This rank's share of its machine's CPUs, and its place among the ranks on that machine."""

    cpus: int
    local_rank: int = 0
    local_ranks: int = 1
    idle_cpus: int = 0  # CPUs that the launcher may use, but bound no rank to.


def _cgroup_limits(*names: str) -> list[list[str]]:
    """Returns the words in these files, for this process's control group and each one above it that has them."""
    groups = {_CGROUPS}
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            own = _CGROUPS / controller / group.lstrip("/")
            groups |= {own, *(parent for parent in own.parents if parent.is_relative_to(_CGROUPS))}
    files = [[group / name for name in names] for group in groups]
    return [" ".join(map(Path.read_text, paths)).split() for paths in files if all(map(Path.exists, paths))]


def cpu_quota() -> float:
    limits = _cgroup_limits("cpu.max") + _cgroup_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min((int(quota) / int(period) for quota, period in limits if quota.isdigit()), default=float("inf"))


def memory_limit(processes: int = 1) -> int:
    """Returns the bytes that this many processes may use together. A `ulimit` applies to each one separately."""
    group_limits = _cgroup_limits("memory.max") + _cgroup_limits("memory.limit_in_bytes")
    ulimits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits = [int(limit) for (limit,) in group_limits if limit.isdigit()]
    limits += [limit * processes for limit in ulimits if limit != resource.RLIM_INFINITY]
    return min([psutil.virtual_memory().total, *limits])


def _affinity(pid: int = 0) -> set[int]:
    return os.sched_getaffinity(pid) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def place(communicator: Communicator | None = None) -> Placement:
    """Works out this rank's CPUs. Ranks divide the CPUs that they share, and their machine's cgroup quota."""
    communicator = communicator or Communicator()
    host, own = socket.gethostname(), _affinity()
    local = {rank: cpus for rank, (name, cpus) in enumerate(communicator.share((host, own))) if name == host}
    sharing = sum(1 for cpus in local.values() if cpus & own)
    cpus = max(1, int(min(len(own) / sharing, cpu_quota() / len(local))))
    idle = _affinity(os.getppid()).difference(*local.values())
    return Placement(cpus, list(local).index(communicator.rank), len(local), len(idle))


def _cpu_info(key: str) -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith(key):
                return line.partition(":")[2].strip()
    return ""


def cpu_name() -> str:
    return _cpu_info("model name") or platform.machine()


def cpu_has_bfloat16() -> bool:
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(_cpu_info("flags").split())
