"""Compares the memory of all a run's processes at update 200 with that at update 20."""

import subprocess
import sys
import tempfile

import psutil

EARLY, LATE, ALLOWED_GROWTH = 20, 200, 1.05
SMALL = f"--envs_per_process 8 --nsteps_per_seg 16 --scaling_steps 1000 --num_timesteps {(LATE + 2) * 8 * 16}"


def resident_bytes(pid: int) -> int:
    """Shared pages count in full, since a proportional share would vary with whatever else is running."""
    root = psutil.Process(pid)
    return sum(process.memory_info().rss for process in (root, *root.children(recursive=True)))


def main() -> None:
    used = {}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ppo_db", "train", *SMALL.split(), *sys.argv[1:], "--out", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
            for line in job.stdout or ():
                if line.startswith((f"update {EARLY} ", f"update {LATE} ")):
                    used[int(line.split()[1])] = resident_bytes(job.pid) / 1e6
    if job.returncode:
        sys.exit(job.returncode)
    growth = used[LATE] / used[EARLY]
    print(f"{used[EARLY]:.0f} MB at update {EARLY} and {used[LATE]:.0f} MB at update {LATE}: {growth:.3f} times.")
    sys.exit(growth > ALLOWED_GROWTH)


if __name__ == "__main__":
    main()
