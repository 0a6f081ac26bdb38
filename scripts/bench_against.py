"""Times this checkout and an earlier commit in turns, each with its own defaults."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from ppo_db.diagnostics.benchmark import hardware, time_settings, timed_config
from ppo_db.errors import TrainingFailure
from scripts.bench import ROUNDS, SHORT
from scripts.commits import ROOT, check_out, python_path

Figures = dict[str, float]


def launcher(tree: Path) -> list[str]:
    return ["env", f"PYTHONPATH={python_path(tree)}", "PYTHONSAFEPATH=1"]


def training(tree: Path, updates: int = 2, with_memory: bool = True, **settings: Any) -> Figures:
    steps = timed_config(updates, 1, **settings).num_timesteps
    result = time_settings(settings | {"num_timesteps": steps}, launcher(tree), with_memory=with_memory)
    print(json.dumps({"tree": str(tree)} | settings | result), file=sys.stderr, flush=True)
    figures = {"steps/s": result["steps_per_second"], "start-up, s": result["start_up_seconds"]}
    return figures | ({"peak GB": result["peak_memory_gb"]} if with_memory else {})


def whole_command(arguments: str, tree: Path) -> Figures:
    with tempfile.TemporaryDirectory() as scratch:
        command = [*launcher(tree), sys.executable, "-m", "ppo_db", *arguments.split(), "--out", f"{scratch}/out"]
        started = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        figures = {"seconds": time.perf_counter() - started}
    print(json.dumps({"tree": str(tree), "command": arguments} | figures), file=sys.stderr, flush=True)
    return figures


CASES: dict[str, Callable[[Path], Figures]] = {
    "breakout": training,
    # The default's envs, scaling and minibatch. Its long updates vary by as much as a third of its start-up.
    "start-up": partial(training, with_memory=False, nsteps_per_seg=16, nminibatches=1, nepochs=1),
    "montezuma": partial(training, env="MontezumaRevenge"),
    "box": partial(training, box_noise=True, **SHORT),
    "pixel": partial(training, pixel_noise=True, **SHORT),
    "minigrid": partial(whole_command, "train --env MiniGrid-DoorKey-8x8-v0 --preset minigrid"),
    "noisy-tv": partial(whole_command, "sweep noisy-tv --seeds 1"),
    "noisy-tv-jobs": partial(whole_command, "sweep noisy-tv --seeds 1 --jobs 2"),
}


def compare(name: str, earlier: Path, rounds: int) -> None:
    """Prints the medians of both trees' figures, and of their ratios."""
    turns = []
    for _ in range(rounds):
        try:
            before = CASES[name](earlier)
        except (TrainingFailure, subprocess.CalledProcessError):
            print(f"{name}: the earlier commit cannot run it, for the reason above", flush=True)
            return
        turns.append((before, CASES[name](ROOT)))
    for figure in turns[0][0]:
        columns = zip(*((then[figure], now[figure], now[figure] / then[figure]) for then, now in turns), strict=True)
        print(f"{f'{name}, {figure}':<28}" + "".join(f"{median(column):>12,.2f}" for column in columns), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Each timed run's details go to standard error.")
    parser.add_argument("commit", help="The commit to compare with, such as HEAD~1.")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=ROUNDS, metavar="1-9")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        earlier = Path(scratch, "earlier")
        check_out(options.commit, earlier)
        # This checkout has its bytecode, so the other must not pay for making its own.
        subprocess.run([sys.executable, "-m", "compileall", "-q", earlier], check=True)
        print(json.dumps(hardware()))
        print(f"{options.commit:>40}{'now':>12}{'ratio':>12}", flush=True)
        for name in options.only:
            compare(name, earlier, options.rounds)


if __name__ == "__main__":
    main()
