"""Trains two ranks on two hosts that are network namespaces of this machine, cuts their link, and resumes.

The unbroken and the resumed run must both equal a run on one host, bit for bit. It needs root, iproute2 and MPICH.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import psutil
from kill_and_resume import SMALL, differences, small_flags, untimed

from ppo_db.storage.folder import RunFolder
from ppo_db.storage.model import SavedModel

MPIEXEC = str(Path(sys.executable).with_name("mpiexec"))
CUT_AFTER_UPDATE, UPDATES_AFTER_THE_CUT, ENDLESS = 3, 5, 10**7
STEPS_PER_UPDATE = SMALL["envs_per_process"] * SMALL["nsteps_per_seg"] * SMALL["nsegs_per_env"]
TIMEOUT_SECONDS, SECONDS_FOR_A_JOB = 5, 600
LINK = "eth0"
OVER_THE_LINK = {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "tcp,self", "UCX_NET_DEVICES": LINK}
"""These force MPICH to use the link. It would otherwise find that the ranks can share memory."""
REMOTE_SHELL = """#!/bin/sh
# Stands in for: ssh [-OPTION ...] ADDRESS COMMAND
while [ "${{1#-}}" != "$1" ]; do shift; done
address=$1
shift
exec ip netns exec "{prefix}$address" sh -c "$*"
"""
NAMESPACE_PREFIX = f"ppo-db-{os.getpid()}-"


class Host(NamedTuple):
    address: str

    @property
    def namespace(self) -> str:
        return f"{NAMESPACE_PREFIX}{self.address}"

    def ip(self, arguments: str) -> None:
        ip(f"-netns {self.namespace} {arguments}")

    def processes(self) -> list[int]:
        return list(map(int, ip(f"netns pids {self.namespace}").split()))

    def bytes_received(self) -> int:
        return int(ip(f"netns exec {self.namespace} cat /sys/class/net/{LINK}/statistics/rx_bytes"))

    def remove(self) -> None:
        for process in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        ip(f"netns delete {self.namespace}")


# A range that is set aside for examples. Only the two namespaces have a route to it.
FIRST, SECOND = Host("192.0.2.1"), Host("192.0.2.2")


def ip(arguments: str) -> str:
    return subprocess.run(["ip", *arguments.split()], check=True, capture_output=True, text=True).stdout


def set_link(state: str) -> None:
    for host in (FIRST, SECOND):
        host.ip(f"link set {LINK} {state}")
    if state == "up":
        time.sleep(2)  # MPI ignores a link that does not yet report that it is up.


@contextlib.contextmanager
def two_hosts(directory: Path) -> Iterator[list[str]]:
    """Creates the two hosts, and yields the command that launches one rank on each."""
    with contextlib.ExitStack() as stack:
        for host in (FIRST, SECOND):
            ip(f"netns add {host.namespace}")
            stack.callback(host.remove)
        FIRST.ip(f"link add {LINK} type veth peer name {LINK} netns {SECOND.namespace}")
        for host in (FIRST, SECOND):
            host.ip(f"address add {host.address}/24 dev {LINK}")
            host.ip("link set lo up")
        set_link("up")
        shell = directory / "remote-shell"
        shell.write_text(REMOTE_SHELL.format(prefix=NAMESPACE_PREFIX))
        shell.chmod(0o700)
        on_first = ["ip", "netns", "exec", FIRST.namespace, "env", *(f"{k}={v}" for k, v in OVER_THE_LINK.items())]
        hosts = ["-localhost", FIRST.address, "-hosts", f"{FIRST.address},{SECOND.address}"]
        yield [*on_first, MPIEXEC, "-launcher", "ssh", "-launcher-exec", str(shell), *hosts, "-n", "2"]


def finish(command: list[str]) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=SECONDS_FOR_A_JOB)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}A job ended with status {done.returncode}.")


def cut_link_during(command: list[str], folder: RunFolder) -> None:
    """Cuts the link while the job trains. Both ranks must then end by themselves, and blame the network."""
    output = folder.path.with_suffix(".txt")
    with output.open("w") as file:
        job = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    if not wait_until(lambda: f"update {CUT_AFTER_UPDATE} " in output.read_text() or job.poll() is not None):
        sys.exit(f"{output.read_text()}The job did not reach update {CUT_AFTER_UPDATE}.")
    set_link("down")
    cut_at = time.monotonic()
    if not wait_until(lambda: not any(map(is_rank, FIRST.processes() + SECOND.processes()))):
        sys.exit(f"{output.read_text()}A rank outlived the link.")
    print(f"With the link cut and --timeout {TIMEOUT_SECONDS}, both ranks ended in {time.monotonic() - cut_at:.0f} s:")
    set_link("up")
    status = job.wait(SECONDS_FOR_A_JOB)
    errors = [line for line in output.read_text().splitlines() if line.startswith("ppo-db: error:")]
    if not status or not any("network" in line for line in errors):
        sys.exit(f"{output.read_text()}The job ended with status {status}, and did not name the network.")
    print(f"  {errors[0]}")


def wait_until(condition: Callable[[], bool]) -> bool:
    """Returns False if the condition did not become true in time."""
    deadline = time.monotonic() + SECONDS_FOR_A_JOB
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def is_rank(process: int) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(process).cmdline()[1:3] == ["-m", "ppo_db"]
    return False


def require_equal(name: str, folder: RunFolder, reference: RunFolder) -> None:
    if found := differences(reference, folder):
        sys.exit(f"{name} differs from the run on one host in: {', '.join(found)}")
    print(f"{name} equals the run on one host in rows, episodes and weights.")


def main() -> None:
    others = argparse.ArgumentParser(description=__doc__, epilog="Flags go to ppo-db train.").parse_known_args()[1]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Terminated."))  # So that the namespaces are removed.

    def train(folder: RunFolder, updates: int, *flags: str) -> list[str]:
        settings = [*small_flags("ppo"), *others, "--num_timesteps", str(2 * updates * STEPS_PER_UPDATE), *flags]
        return [sys.executable, "-m", "ppo_db", "train", *settings, "--out", str(folder.path), "--resume"]

    with tempfile.TemporaryDirectory() as directory, two_hosts(Path(directory)) as across_hosts:
        alone, whole, broken = (RunFolder(Path(directory, name)) for name in ("alone", "whole", "broken"))
        impatient = ["--checkpoint-every", "1", "--timeout", str(TIMEOUT_SECONDS)]
        cut_link_during([*across_hosts, *train(broken, ENDLESS, *impatient)], broken)
        updates = len(untimed(broken.progress)) + UPDATES_AFTER_THE_CUT
        finish([*across_hosts, *train(broken, updates, "--timeout", str(SECONDS_FOR_A_JOB))])

        received_before = SECOND.bytes_received()
        finish([*across_hosts, *train(whole, updates)])
        received = SECOND.bytes_received() - received_before
        if received < sum(weight.nbytes for weight in SavedModel.read(whole.path).weights.values()):
            sys.exit("The ranks found another way to each other than the link.")
        print(f"In an unbroken run of {updates} updates, the second host received {received / 1e6:,.0f} MB.")

        finish(["ip", "netns", "exec", FIRST.namespace, MPIEXEC, "-n", "2", *train(alone, updates)])
        require_equal("The unbroken run", whole, alone)
        require_equal("The resumed run", broken, alone)


if __name__ == "__main__":
    try:
        main()
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        sys.exit(f"{getattr(error, 'stderr', '') or error}\nIt needs root, iproute2's ip, and MPICH's mpiexec.")
