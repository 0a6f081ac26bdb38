"""Checks, before anything slow starts, that a run's dataset is usable and has not changed since the run began."""

import contextlib
import inspect
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ppo_db.compute.machine import memory_limit
from ppo_db.config.redaction import redacted_value
from ppo_db.config.resuming import as_stored
from ppo_db.config.run_config import Config
from ppo_db.datasets.reading import REGARDLESS, open_dataset, read_demonstrations
from ppo_db.datasets.writing import PLAYED_BY, stored_path
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.atari.games import find_game
from ppo_db_envs.gymnasium.spaces import leaves
from ppo_db_envs.spec import EnvSpec

_NO_BOUND = 1e18
"""Envs write a missing bound as infinity or as the largest float, and some have changed from one to the other."""


def fingerprint_of(config: Config, spec: EnvSpec) -> str:
    """Reads the whole of the run's `demos`, and returns a hash of their content."""
    return read_demonstrations(config, spec, memory_limit()).fingerprint


def compare_with_env(config: Config, factory: EnvFactory) -> list[str]:
    """Refuses a readable dataset whose observations have another range than the env's. Returns any warnings."""
    dataset, warnings = open_dataset(config.demos), []
    with contextlib.closing(factory()) as env:
        ours, our_id = _ranges(env.observation_space), env.unwrapped.spec.id if env.unwrapped.spec else config.env
        other_arguments = _other_arguments(dataset, env.unwrapped)
    for path, theirs in _ranges(dataset.observation_space).items():
        if not np.allclose(theirs, ours.get(path, theirs), rtol=1e-3):
            part = np.flatnonzero(~np.isclose(theirs, ours[path], rtol=1e-3).all(axis=0))[0]
            warnings.append(
                f"an observation ranges {_range_text(theirs[:, part])} in the dataset {config.demos}, but "
                f"{_range_text(ours[path][:, part])} in {config.env}."
            )
    recorded_on = _recorded_env(dataset)
    if recorded_on and _game(recorded_on) != _game(our_id):
        origin = f"the dataset {config.demos} was recorded on {recorded_on}, not on {config.env}."
        fix = f"Give --env {recorded_on}"
    elif other_arguments:
        origin = f"the dataset {config.demos} was recorded on {recorded_on} with {'; '.join(other_arguments)}."
        fix = f"{origin.replace('the', 'The', 1)} Give the --env_kwargs"
    else:
        origin, fix = "", "Give the env"
    if warnings and config.check_demos:
        raise UsageError(f"{warnings[0]} {fix} and the wrappers that it was recorded with. {REGARDLESS}")
    return [*warnings, origin] if origin else warnings


def _ranges(space: spaces.Space) -> dict[Any, np.ndarray]:
    """The bounds [2, numbers] of each Box."""
    bounds = {path: [leaf.low, leaf.high] for path, leaf in leaves(space) if isinstance(leaf, spaces.Box)}
    flat = {stored_path(path): np.array(pair, float).reshape(2, -1) for path, pair in bounds.items()}
    return {path: np.where(np.abs(pair) < _NO_BOUND, pair, np.copysign(np.inf, pair)) for path, pair in flat.items()}


def _range_text(bounds: np.ndarray) -> str:
    return f"from {bounds[0]:.4g} to {bounds[1]:.4g}"


def _recorded_env(dataset: Any) -> str:
    """An Atari game or a team has no Gymnasium spec, but ppo-db names it in the description of a recording."""
    name, is_ours, _ = str(dataset.storage.metadata.get("description")).partition(PLAYED_BY)
    return dataset.env_spec.id if dataset.env_spec else name if is_ours else ""


def _other_arguments(dataset: Any, env: gymnasium.Env) -> list[str]:
    """Describes each argument in which the dataset's env differs, as in `is_slippery=False, not True`."""
    if not (dataset.env_spec and env.spec):
        return []
    parameters = inspect.signature(type(env).__init__).parameters.values()
    usual = {parameter.name: parameter.default for parameter in parameters if parameter.default is not parameter.empty}
    # A recording holds its arguments as JSON, and without secrets.
    theirs, ours = (redacted_value(as_stored(usual | spec.kwargs)) for spec in (dataset.env_spec, env.spec))
    names = sorted((theirs | ours).keys() - {"render_mode"})
    return [
        f"{name}={theirs.get(name)!r}, not {ours.get(name)!r}" for name in names if theirs.get(name) != ours.get(name)
    ]


def _game(env_id: str) -> str:
    """Gives every id of one Atari game the same name."""
    return game.env_id if (game := find_game(env_id)) else env_id


def require_same_episodes(run: RunFolder, demos: str, fingerprint: str) -> None:
    if run.read_about().get("demos_fingerprint") != fingerprint:
        raise UsageError(
            f"the episodes of {demos} are not those that {run.path} began with. "
            "Give demos a copy of those, or start a new run."
        )
