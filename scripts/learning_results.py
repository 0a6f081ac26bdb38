"""Trains the runs behind the table of docs/gymnasium.md, and prints its rows. Run it again to resume."""

import argparse
import csv
import sys
from pathlib import Path
from statistics import median
from typing import Any

import ppo_db

HIDDEN = "examples.hidden_velocity:HiddenVelocityCartPole-v1"

CONTROL: dict[str, dict[str, Any]] = {
    "cartpole-ppo": {"env": "CartPole-v1", "num_timesteps": 100_000},
    **{
        f"cartpole-{algo}": {"env": "CartPole-v1", "algo": algo, "num_timesteps": 150_000}
        for algo in ("trpo", "npg", "a2c", "a3c", "vpg")
    },
    "pendulum": {"env": "Pendulum-v1", "num_timesteps": 120_000},
    "inverted-pendulum": {"env": "InvertedPendulum-v5", "num_timesteps": 150_000},
    "acrobot": {"env": "Acrobot-v1", "num_timesteps": 60_000},
    "hidden-feed-forward": {"env": HIDDEN, "num_timesteps": 100_000},
    "hidden-recurrent": {"env": HIDDEN, "recurrent": True, "num_timesteps": 100_000},
}


def column(path: Path, name: str) -> list[float]:
    rows = csv.DictReader(line for line in path.read_text().splitlines() if not line.startswith("#"))
    return [float(row[name]) for row in rows if row[name]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/learning"))
    parser.add_argument("--only", nargs="+", choices=list(CONTROL), default=list(CONTROL))
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).parent.parent))
    for name in options.only:
        settings = CONTROL[name]
        folders = [options.out / f"{name}-{seed}" for seed in (1, 2, 3)]
        for seed, folder in enumerate(folders, start=1):
            if ppo_db.train(folder, resume=True, quiet=True, seed=seed, **settings).state != "finished":
                sys.exit("Stopped.")
        scores = [column(folder / "progress.csv", "eprew")[-1] for folder in folders]
        row = f"{name}: {settings['num_timesteps']:,} steps, last 100 episodes {median(scores):.4g}"
        row += f" (median of {', '.join(f'{score:.4g}' for score in scores)})"
        print(row, flush=True)


if __name__ == "__main__":
    main()
