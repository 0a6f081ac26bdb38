"""Trains until the last 100 episodes reach a score, and compares the time with that of the paper's code."""

import argparse
import re
import subprocess
import sys
import time

from ppo_db.diagnostics import probes
from ppo_db.diagnostics.benchmark import GFLOP_PER_STEP

ORIGINAL_STEPS, ORIGINAL_SHARE, SCORE = 370_000, 0.24, 3.0
"""The paper's code needs so many steps for this Breakout score, at this share of the matrix-multiply rate."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="All flags go to ppo-db train --preset quick.")
    command = [sys.executable, "-m", "ppo_db", "train", "--preset", "quick", *parser.parse_known_args()[1]]
    original_seconds = ORIGINAL_STEPS * GFLOP_PER_STEP / (ORIGINAL_SHARE * probes.ask(probes.matmul_rate))
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        for line in job.stdout or ():
            if (row := re.search(r"steps ([\d,]+)/.* score ([\d.]+)", line)) and float(row[2]) >= SCORE:
                seconds = time.perf_counter() - started
                job.terminate()
                job.communicate()
                print(
                    f"Score {row[2]} after {row[1]} steps and {seconds:.0f} s, start-up included: "
                    f"1/{original_seconds / seconds:.1f} of the original's {original_seconds:.0f} s."
                )
                return
    sys.exit(f"The run ended below a score of {SCORE:g}.")


if __name__ == "__main__":
    main()
