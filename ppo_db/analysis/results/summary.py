"""Summarises each run in one row, for `ppo-db stats` and `load_runs`, and marks the flaws in a group of seeds."""

import collections
from collections.abc import Collection, Sequence
from typing import Any

from ppo_db.analysis.reading.logged_run import BEST_SCORE, SCORE_COLUMNS, Run, differ_in_length
from ppo_db.analysis.results.health import HEALTH_COLUMNS, warnings_about
from ppo_db.analysis.text import listed

LATEST = {
    "score": "eprew",
    "best_score": BEST_SCORE,
    "best_route_steps": "best_route_steps",
    "bonus": "bonus_mean",
    "policy_loss": "opt_pg",
    "value_loss": "opt_vf",
    "bonus_loss": "opt_db",
    "entropy": "opt_ent",
    "steps_per_second": "tps",
}
"""Each of these fields is the latest value of a column."""
_EQUIVALENTS = {"opt_pg": ("opt_pg", "opt_actor_loss", "opt_path_loss", "opt_cloning_loss"), "opt_vf": ("opt_q_loss",)}
ROOM_COLUMNS = ("rooms_seen", "visited_rooms")
SUMMARY_COLUMNS = frozenset(LATEST.values()).union(SCORE_COLUMNS, HEALTH_COLUMNS, ROOM_COLUMNS, *_EQUIVALENTS.values())


def column_of_learner(run: Run, column: str) -> str:
    """Returns the name under which the run's kind of learner logs a loss, given its name under PPO."""
    return next((name for name in _EQUIVALENTS.get(column, ()) if run.values(name).size), column)


def identity(run: Run) -> dict[str, Any]:
    return {"run": run.name, "game": run.game, "variant": run.variant, "method": run.method, "seed": run.seed}


def rooms_found(run: Run) -> int | None:
    counts = [values.max() for values in map(run.values, ROOM_COLUMNS) if values.size]
    return int(max(counts)) if counts else None


def summarise(run: Run) -> dict[str, Any]:
    return {
        **identity(run),
        "state": run.state,
        "steps": run.steps,
        "target_steps": run.settings.get("num_timesteps"),
        "final_score": run.final_score() if run.state == "finished" else None,
        **{name: run.latest(column_of_learner(run, column)) for name, column in LATEST.items()},
        "rooms": rooms_found(run),
        "comments": run.settings.get("comments", ""),
        "warnings": warnings_about(run),
        "notes": run.notes,
    }


def marks_of(runs: Sequence[Run], averaged: Collection[Run], *, check_lengths: bool = True) -> list[str]:
    """Lists what a reader must know about the seeds of one method, of which `averaged` go into its result."""
    marks = []
    seeds = [run.seed for run in averaged if run.seed is not None]
    if len(set(seeds)) < len(seeds):
        marks.append("repeated seed")
    if check_lengths and differ_in_length(run for run in averaged if run.state == "finished"):
        marks.append("unequal lengths")
    marks += dict.fromkeys(mark for run in runs for mark in run.caveats)
    if unusual := list(
        dict.fromkeys(f"{name}={value}" for run in runs for name, value in run.unusual_settings.items())
    ):
        marks.append(f"other learner settings ({listed(unusual, 8)})")
    gaps = collections.Counter(
        run.state if run.state in ("missing", "unreadable", "failed") else "unfinished"
        for run in runs
        if run.state != "finished"
    )
    return marks + [f"{count} {state}" for state, count in gaps.items()]


def flat_summary(run: Run) -> dict[str, Any]:
    return {name: " ".join(value) if isinstance(value, list) else value for name, value in summarise(run).items()}
