"""One row of figures per run, as `ppo-db stats` and `load_runs` give it."""

from typing import Any

from ppo_db.analysis.reading.logged_run import SCORE_COLUMNS, Run
from ppo_db.analysis.results.health import HEALTH_COLUMNS, warnings_about

LATEST = {
    "score": "eprew",
    "bonus": "bonus_mean",
    "policy_loss": "opt_pg",
    "value_loss": "opt_vf",
    "bonus_loss": "opt_db",
    "entropy": "opt_ent",
    "steps_per_second": "tps",
}
"""The figures that are the last value of a column."""
_STAND_INS = {"opt_pg": ("opt_pg", "opt_actor_loss", "opt_path_loss", "opt_cloning_loss"), "opt_vf": ("opt_q_loss",)}
ROOM_COLUMNS = ("rooms_seen", "visited_rooms")
SUMMARY_COLUMNS = frozenset(LATEST.values()).union(SCORE_COLUMNS, HEALTH_COLUMNS, ROOM_COLUMNS, *_STAND_INS.values())


def own_column(run: Run, column: str) -> str:
    """This column, or the one that stands for it with another kind of learner."""
    return next((name for name in _STAND_INS.get(column, ()) if run.values(name).size), column)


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
        **{name: run.latest(own_column(run, column)) for name, column in LATEST.items()},
        "rooms": rooms_found(run),
        "comments": run.settings.get("comments", ""),
        "warnings": warnings_about(run),
        "notes": run.notes,
    }


def flat_summary(run: Run) -> dict[str, Any]:
    return {name: " ".join(value) if isinstance(value, list) else value for name, value in summarise(run).items()}
