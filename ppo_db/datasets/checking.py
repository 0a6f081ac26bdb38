"""Checks, before anything slow starts, that a run's dataset is usable and has not changed since the run began."""

from ppo_db.compute.machine import memory_limit
from ppo_db.config.run_config import Config
from ppo_db.datasets.reading import read_demonstrations
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder
from ppo_db_envs.spec import EnvSpec


def fingerprint_of(config: Config, spec: EnvSpec) -> str:
    """Reads the whole of the run's `demos`, and returns a hash of their content."""
    return read_demonstrations(config, spec, memory_limit()).fingerprint


def require_same_episodes(run: RunFolder, demos: str, fingerprint: str) -> None:
    if run.read_about().get("demos_fingerprint") != fingerprint:
        raise UsageError(
            f"the episodes of {demos} are not those that {run.path} began with. "
            "Give demos a copy of those, or start a new run."
        )
