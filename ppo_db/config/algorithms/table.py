"""The table of algorithms."""

from ppo_db.config.algorithms import composite, off_policy, offline, on_policy, search
from ppo_db.config.algorithms.row import Algorithm
from ppo_db.errors import UsageError, suggest

ALGORITHMS: dict[str, Algorithm] = {
    **on_policy.ROWS,
    **composite.ROWS,
    **off_policy.ROWS,
    **offline.ROWS,
    **search.ROWS,
}


def find_algorithm(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise UsageError(f"unknown algo {name!r}. {suggest(name, ALGORITHMS)}")
    return ALGORITHMS[name]


def algorithms_with(setting: str) -> list[str]:
    """The algorithms that take a setting, for a message to a user who gave it to another one."""
    if takers := [name for name, algorithm in ALGORITHMS.items() if setting in algorithm.options]:
        return takers
    owners = [name for name, algorithm in ALGORITHMS.items() if setting in algorithm.settings.model_fields]
    is_common = not owners and any(setting in algorithm.lacks for algorithm in ALGORITHMS.values())
    return [name for name in (ALGORITHMS if is_common else owners) if setting not in ALGORITHMS[name].lacks]
