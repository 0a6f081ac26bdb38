"""From the arguments of `train` to a checked config and env, before anything slow starts or is written."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from ppo_db.config.environment import env_factory
from ppo_db.config.names import OURS
from ppo_db.config.resolve import configure, env_spec, explicit_settings, reconfigure
from ppo_db.config.schema import Config
from ppo_db.config.sizes import check_sizes
from ppo_db.config.sources import canonical, read_toml
from ppo_db.learning.fine_tuning import inherited_settings, read_parent
from ppo_db.runs.folder import RunFolder
from ppo_db.runs.trust import vet_modules
from ppo_db.runtime.launcher import find_launcher
from ppo_db.runtime.machine import Placement
from ppo_db.training.limits import check_limits, check_memory
from ppo_db.training.notices import notices
from ppo_db.training.probing import probe_env
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.spec import EnvSpec


class Request(NamedTuple):
    config: Config
    spec: EnvSpec
    factory: EnvFactory
    warnings: list[str]


def checked_request(
    resumed: RunFolder | None, file: str | Path | None, settings: dict[str, Any], quiet: bool
) -> Request:
    stored = resumed.read_config() if resumed else None
    if file and RunFolder(Path(file).parent).holds_run():
        vet_modules(read_toml(file), file, trust=_trusts(settings), quiet=quiet)
    if resumed and stored:
        vet_modules(stored.stored(), resumed.path, trust=_trusts(settings), quiet=quiet)
        config = reconfigure(stored, file, **settings)
    else:
        config = configure(file, **settings)
        if config.init_from and (inherited := inherited_settings(config, explicit_settings(file, settings))):
            config = configure(file, **settings, **inherited)
    factory = settings["env"] if callable(settings.get("env")) else env_factory(config)
    spec = env_spec(config, factory)

    ranks = launcher.ranks if (launcher := find_launcher()) else 1
    check_limits(config, spec, ranks)
    check_sizes(config, ranks)
    # Playing the env may already need too much. The node's other ranks are counted once they have met.
    check_memory(config, spec, config.envs_per_rank(ranks), 0, Placement(1))
    if config.init_from and not resumed:
        read_parent(config, spec)
    warnings = probe_env(config, factory, math.prod(spec.observation.shape))
    asked_env = explicit_settings(file, settings).get("env")
    return Request(config, spec, factory, warnings + notices(config, spec, factory, asked_env, file))


def _trusts(settings: dict[str, Any]) -> bool:
    """Only the user's own word counts, never a file's. A plug-in may have a `trust` that is no switch."""
    given = canonical(settings)
    return str(given.get(OURS + "trust", given.get("trust"))).lower() in ("true", "1", "yes", "on")
