"""Opens the vector envs that a config describes."""

from collections.abc import Callable

from ppo_db.compute.communicator import Communicator
from ppo_db.compute.machine import place
from ppo_db.config.environment import env_factory, env_spec, steps_slowly
from ppo_db.config.run_config import Config
from ppo_db.storage.start_states import find_start
from ppo_db_envs import InProcessVecEnv, ShmemVecEnv, VecEnv
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.spec import EnvSpec

_SMALL_LUMP = 4
"""With lumps of at most this many envs, the policy runs so often that it is faster with a CPU to itself."""


def make_envs(config: Config, env: EnvFactory | None = None, communicator: Communicator | None = None) -> VecEnv:
    """Opens this rank's envs as `train` would, for your own loop. Pass `env` if the config was made from a factory."""
    communicator = communicator or Communicator()
    start = find_start(config, config.start_from).snapshot if config.start_from else None
    factory = env_factory(config, given=env, start=start)
    count = config.envs_per_rank(communicator.size)
    cpus = place(communicator).cpus
    workers = count_workers(config, env_spec(config, factory), count, cpus)
    return open_envs(config, factory, count, workers)


def open_envs(
    config: Config,
    factory: EnvFactory,
    count: int,
    workers: int,
    while_waiting: Callable[[], None] = lambda: None,
    spec: EnvSpec | None = None,
) -> VecEnv:
    if not workers:
        return InProcessVecEnv(factory, count, lumps=config.nlumps, spec=spec)
    return ShmemVecEnv(factory, count, workers=workers, lumps=config.nlumps, while_waiting=while_waiting, spec=spec)


def count_workers(config: Config, spec: EnvSpec, envs: int, cpus: int) -> int:
    """Chooses how many worker processes step a rank's envs. With 0, they step in the rank's own process."""
    if config.workers is not None:
        return min(envs, config.workers)
    if not spec.observation.has_images:
        # Most such envs step faster than a message to a worker travels. Slow ones can overlap with the policy.
        return 1 if steps_slowly(config) and config.nlumps > 1 and cpus > 1 else 0
    if config.nlumps > 1 and envs <= config.nlumps * _SMALL_LUMP:
        cpus = max(1, cpus - 1)
    return min(envs, cpus)


def open_side_envs(config: Config, factory: EnvFactory, spec: EnvSpec, count: int) -> VecEnv:
    """Opens extra envs, as for evaluation. If the env allows only one per process, each gets its own worker."""
    try:
        return InProcessVecEnv(factory, count)
    except Exception:  # Any other fault recurs in the workers, which report it.
        return ShmemVecEnv(factory, count, workers=count, timeout=config.timeout, spec=spec)
