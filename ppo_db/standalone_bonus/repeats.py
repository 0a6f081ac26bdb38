"""Warns of a count whose values never repeat. `train` finds that in random play, but `make_bonus` may not play."""

import warnings

from ppo_db.config.bonuses.memory import CountingSettings
from ppo_db.config.bonuses.table import bonus_parts
from ppo_db.config.run_config import Config
from ppo_db.standalone_bonus.arrays import Batch

_STEPS_WATCHED, _FEWEST_REPEATS = 1000, 10


class RepeatWatch:
    def __init__(self, config: Config) -> None:
        self._hashes: dict[str, list[int]] = {
            settings.count_key: []
            for _, settings in bonus_parts(config)
            if isinstance(settings, CountingSettings) and not settings.count_width
        }

    def see(self, batch: Batch) -> None:
        for key, hashes in list(self._hashes.items()):
            values = batch.infos[key] if key else batch.next_observations
            hashes += [hash(value.tobytes()) for of_env in values for value in of_env]
            if len(hashes) < _STEPS_WATCHED:
                continue
            del self._hashes[key]
            if (repeats := len(hashes) - len(set(hashes))) < _FEWEST_REPEATS:
                counted = f"values of {key!r}" if key else "observations"
                warnings.warn(
                    f"the bonus counts exact repeats, but only {repeats} of its first {len(hashes):,} {counted} were "
                    "repeats. If they are continuous or noisy, give count_width to round them to cells, or use "
                    "db-episodic or e3b.",
                    stacklevel=2,
                )
