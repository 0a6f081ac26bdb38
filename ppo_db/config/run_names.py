"""Tells the settings of a run's bonus from ppo-db's own, since the two may share a name."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from ppo_db.config.algorithms.table import find_algorithm
from ppo_db.config.bonuses.table import settings_class
from ppo_db.config.fields import validated
from ppo_db.config.run_config import BONUS_PREFIX, setting_names
from ppo_db.config.schema import CommonSettings


class RunNames(NamedTuple):
    """The names of the settings that a run has, which depend on its algorithm and its bonus."""

    ours: Collection[str]
    of_bonus: Collection[str]

    @classmethod
    def of(cls, algo: Any, bonus: Any) -> "RunNames":
        asked = validated(CommonSettings, {"algo": algo, "bonus": bonus})
        find_algorithm(asked.algo)
        return cls(setting_names(asked.algo), settings_class(asked.bonus).model_fields)

    def marked(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The same values, with the prefix on each that is the bonus's. A name that both have is ppo-db's."""
        return {
            BONUS_PREFIX + name if name in self.of_bonus and name not in self.ours else name: value
            for name, value in values.items()
        }

    def flag(self, marked_name: str) -> str:
        """Undoes `marked` for one name, which keeps its prefix only if it needs it."""
        bare = marked_name.removeprefix(BONUS_PREFIX)
        return marked_name if bare in self.ours else bare

    def has(self, marked_name: str) -> bool:
        if marked_name.startswith(BONUS_PREFIX):
            return marked_name.removeprefix(BONUS_PREFIX) in self.of_bonus
        return marked_name in self.ours
