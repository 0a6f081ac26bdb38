"""Puts an observation together from its parts."""

from typing import Any

from ppo_db_envs.gymnasium.spaces import Path


def assembled(values: dict[Path, Any]) -> Any:
    """Builds a nested observation with each value at its path, undoing `value_at`. Tuples come out as dicts."""
    if () in values:
        return values[()]
    observation: dict[Any, Any] = {}
    for (*parents, key), value in values.items():
        nest = observation
        for parent in parents:
            nest = nest.setdefault(parent, {})
        nest[key] = value
    return observation
