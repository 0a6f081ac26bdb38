"""`Config`, which holds all the settings of one run, and the forms in which it is shown and stored."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from ppo_db.config.algorithms.on_policy import ON_POLICY_NAMES, NaturalGradientSettings, PpoSettings
from ppo_db.config.algorithms.row import Algorithm
from ppo_db.config.algorithms.table import ALGORITHMS, find_algorithm
from ppo_db.config.fields import Settings, validated
from ppo_db.config.schema import CommonSettings
from ppo_db.migrations import FORMAT

BONUS_PREFIX = "bonus."
"""Marks a setting as the bonus's. It is needed only if the run has another setting of that name."""
DEFAULTS_FOR = "defaults_for"
"""The line of config.toml that repeats the `DECISIVE` settings, so that an edit of one can be recognised."""
ENV_SETTINGS = ("env", "env_kind", "env_kwargs", "wrapper")
DECISIVE = (*ENV_SETTINGS, "preset", "algo", "bonus", "episodic", "recurrent", "box_noise", "pixel_noise", "sticky")
"""The defaults of other settings depend on these."""


class Config(NaturalGradientSettings, PpoSettings, CommonSettings):
    """All the settings of one run. `configure` makes one from a preset, a file and keywords.

    The on-policy settings are fields here, since teams, hierarchies and standalone bonuses read them too.
    """

    chosen: tuple[str, ...] = ()
    """The settings that the user gave, as `flat` names them. Defaults and presets gave the others."""
    earlier_defaults: dict[str, Any] = Field(default_factory=dict)
    """The values that were defaults when the run began, but no longer are. They are no choices of the user's."""
    inherited_aids: tuple[str, ...] = ()
    """The marks of the runs that this one builds on. `aids.py` explains them."""
    run_id: str = ""
    """A random name for a run whose settings name code. The user's home folder lists that code under it."""

    def __eq__(self, other: object) -> bool:
        """Two configs are equal if they describe the same run, whoever chose the values."""
        return isinstance(other, Config) and self.flat() == other.flat()

    @property
    def algorithm(self) -> Algorithm:
        return find_algorithm(self.algo)

    @property
    def learner_settings(self) -> Settings:
        """The algorithm's own settings, as an instance of its settings class."""
        group = self.algorithm.settings
        return group(**self.model_dump(include=set(group.model_fields)) | self.algo_settings)

    @property
    def shows_final_observations(self) -> bool:
        """Whether the bonus sees an episode's final observation. It does if the algorithm lacks that setting."""
        return self.true_final_observations or "true_final_observations" in self.algorithm.lacks

    @property
    def is_same_on_any_ranks(self) -> bool:
        """A search depends on its number of expeditions per round, and not on the ranks that play them."""
        return self.algo in ALGORITHMS and self.algorithm.searches and self.total_envs > 0

    def flat(self) -> dict[str, Any]:
        """Every setting that has a value, under the name of its flag. `configure` takes these as keywords."""
        ours = self._own_fields() | self.algo_settings
        of_bonus = {BONUS_PREFIX + name if name in ours else name: value for name, value in self.bonus_settings.items()}
        return _with_values(ours | of_bonus)

    def stored(self) -> dict[str, Any]:
        """The content of config.toml. Its tables let a reader tell whose a setting is without importing a plug-in."""
        tables = {name: _with_values(getattr(self, name)) for name in ("algo_settings", "bonus_settings")}
        tables |= {"earlier_defaults": self.earlier_defaults} if self.earlier_defaults else {}
        heading: dict[str, Any] = {"format": FORMAT, "chosen": list(self.chosen)}
        heading |= {"inherited_aids": list(self.inherited_aids)} if self.inherited_aids else {}
        heading |= {"run_id": self.run_id} if self.run_id else {}
        heading[DEFAULTS_FOR] = json.dumps({name: getattr(self, name) for name in DECISIVE}, default=str)
        return heading | _with_values(self._own_fields()) | tables

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Undoes `stored`. It imports no plug-in, and so cannot check the settings of the bonus or the algorithm."""
        config = validated(cls, {name: value for name, value in stored.items() if name in cls.model_fields})
        # Wherever a setting stands in the file, a field of `Config` is validated and any other is the algorithm's.
        values = config.algo_settings | dict(stored)
        others = {name: values[name] for name in values if name not in (*cls.model_fields, "format", DEFAULTS_FOR)}
        fields = {name: value for name, value in values.items() if name in cls.model_fields}
        return validated(cls, fields | {"algo_settings": others})

    def _own_fields(self) -> dict[str, Any]:
        values = self.model_dump(include=set(setting_names(self.algo)))
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


PROVENANCE = ("chosen", "earlier_defaults", "inherited_aids", "run_id")
"""These fields say where a run and its values came from."""
SETTING_NAMES = tuple(
    name for name in Config.model_fields if name not in ("algo_settings", "bonus_settings", *PROVENANCE)
)


def setting_names(algo: str) -> list[str]:
    """The settings that a run of this algorithm takes, apart from those of its bonus."""
    common = [name for name in SETTING_NAMES if name not in ON_POLICY_NAMES]
    if algo not in ALGORITHMS:  # A stored run can be read even if its algorithm is unknown here.
        return common
    algorithm = ALGORITHMS[algo]
    names = [*common, *algorithm.settings.model_fields, *sorted(algorithm.tolerates)]
    return [name for name in names if name not in algorithm.lacks]


def _with_values(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out settings that are None, which TOML cannot store."""
    return {name: value for name, value in settings.items() if value is not None}
