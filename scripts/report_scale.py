"""Measures `ppo-db report` on synthetic runs in the shape of the study `paper`: 1,320 runs of 6,100 rows.

    python scripts/report_scale.py DIR

DIR needs 7 GB. The runs are made on first use and kept, so that the measurement can be repeated.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from ppo_db.analysis.results.aggregates import reference_scores
from ppo_db.storage.folder import Status
from ppo_db.studies.study import read_study
from ppo_db.studies.tasks import Task, plan_tasks, record_plan

ROWS, STEPS_PER_ROW, EPISODES_PER_ROW = 6100, 16_384, 20
# Filler columns, which are the same in every run, bring a row to the 54 cells and 820 bytes of a real one.
FILLERS, FILLER_DECIMALS = 47, 12


def write_run(task: Task, fillers: list[tuple[str, str]], rng: np.random.Generator) -> None:
    folder = task.folder
    folder.path.mkdir(parents=True)
    updates = np.arange(1, ROWS + 1)
    random, human = reference_scores()[task.planned.game]
    gain = rng.uniform(0.1, 0.6) if task.config.algorithm.learns else 0
    scores = random + (human - random) * (gain * np.tanh(3 * updates / ROWS) + rng.normal(0, 0.02, ROWS))
    columns = {
        "bonus_mean": rng.uniform(2, 4) + 40 / updates,
        "epcount": updates * EPISODES_PER_ROW,
        "eprew": scores,
        "eprew_recent": scores,
        "opt_ent": 1 + 1 / updates,
        "opt_feat_var": 0.05 + 0.05 / updates,
        "tcount": updates * STEPS_PER_ROW,
    }
    names = [f"filler_{index}" for index in range(FILLERS)]
    header = ",".join([*names[: FILLERS // 2], *columns, *names[FILLERS // 2 :]])
    cells = map(",".join, zip(*(map(repr, column.tolist()) for column in columns.values()), strict=True))
    rows = (f"{before},{own},{after}\n" for own, (before, after) in zip(cells, fillers, strict=True))
    folder.progress.write_text(f"{header}\n{''.join(rows)}")
    folder.write_about({"ranks": 1})
    folder.write_config(task.config)
    folder.write_status(Status("finished", ROWS, ROWS * STEPS_PER_ROW))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    study = parser.parse_args().folder
    if not study.exists():
        rng = np.random.default_rng(0)
        cells = [list(map(repr, row)) for row in rng.normal(size=(ROWS, FILLERS)).round(FILLER_DECIMALS).tolist()]
        fillers = [(",".join(row[: FILLERS // 2]), ",".join(row[FILLERS // 2 :])) for row in cells]
        tasks = plan_tasks(read_study("paper"), study)
        record_plan(tasks, study)
        for task in tasks:
            write_run(task, fillers, rng)

    started = time.monotonic()
    subprocess.run([sys.executable, "-m", "ppo_db", "report", study, "--out", study / "report.html"], check=True)
    seconds, usage = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    size = sum(path.stat().st_size for path in study.rglob("progress.csv"))
    print(
        f"{size / 1e9:.1f} GB of progress.csv: {seconds:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} CPU-seconds, "
        f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB at the peak"
    )


if __name__ == "__main__":
    main()
