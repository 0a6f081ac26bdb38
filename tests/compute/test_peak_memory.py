import os
import subprocess
import sys

from ppo_db.diagnostics.peak_memory import PeakMemory

HOLDS_300_MB = "held = b'x' * 300_000_000; print(flush=True); input()"


def test_the_peak_counts_a_child_and_outlasts_it():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        ["sh", "-c", 'read _; "$0" -c "$1"; echo; read _', sys.executable, HOLDS_300_MB], **pipes
    ) as shell:
        memory, peaks = PeakMemory(shell.pid), []
        for _ in ("while the child runs", "after it has ended"):
            os.write(shell.stdin.fileno(), b"\n")
            shell.stdout.readline()
            memory.sample()
            peaks.append(memory.bytes)
    assert 300e6 < peaks[0] == peaks[1] < 400e6
