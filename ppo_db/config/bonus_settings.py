"""The table of bonuses. Rows name their classes as text, so that checking settings needs no TensorFlow."""

import csv
import pkgutil
from importlib import resources
from typing import Any, NamedTuple

from ppo_db.config import imitation_settings as imitating
from ppo_db.config import memory_settings as remembering
from ppo_db.config.fields import Settings
from ppo_db.config.names import RESERVED_SETTINGS, is_plug_in
from ppo_db.config.plug_ins import load
from ppo_db.config.schema import Config
from ppo_db.config.sources import validated
from ppo_db.config.stateless_settings import (
    CuriosityBottleneckSettings,
    DisagreementSettings,
    DistillationSettings,
    DynamicBottleneckSettings,
    ForwardDynamicsSettings,
)
from ppo_db.errors import UsageError, suggest


class BuiltIn(NamedTuple):
    location: str
    settings: type[Settings]

    def load(self) -> Any:
        return pkgutil.resolve_name(f"ppo_db.bonuses.{self.location}")


BUILT_IN = {
    "db": BuiltIn("dynamic_bottleneck:DynamicBottleneck", DynamicBottleneckSettings),
    "icm": BuiltIn("forward_dynamics:Icm", ForwardDynamicsSettings),
    "random-features": BuiltIn("forward_dynamics:RandomFeatures", ForwardDynamicsSettings),
    "disagreement": BuiltIn("forward_dynamics:Disagreement", DisagreementSettings),
    "rnd": BuiltIn("distillation:RandomNetworkDistillation", DistillationSettings),
    "cb": BuiltIn("distillation:CuriosityBottleneck", CuriosityBottleneckSettings),
    "db-episodic": BuiltIn("episodic_bottleneck:EpisodicBottleneck", remembering.EpisodicBottleneckSettings),
    "count": BuiltIn("counts:Count", remembering.CountSettings),
    "episodic-count": BuiltIn("counts:EpisodicCount", remembering.EpisodicCountSettings),
    "e3b": BuiltIn("e3b:E3b", remembering.E3bSettings),
    "ride": BuiltIn("ride:Ride", remembering.RideSettings),
    "noveld": BuiltIn("noveld:NovelD", remembering.NovelDSettings),
    "re3": BuiltIn("re3:Re3", remembering.Re3Settings),
    "ngu": BuiltIn("ngu:Ngu", remembering.NguSettings),
    "deir": BuiltIn("deir:Deir", remembering.DeirSettings),
}
LEARNED_REWARDS = {
    "gail": BuiltIn("learned.adversarial:Gail", imitating.GailSettings),
    "wasserstein": BuiltIn("learned.adversarial:Wasserstein", imitating.WassersteinSettings),
    "loss-sensitive": BuiltIn("learned.adversarial:LossSensitive", imitating.LossSensitiveSettings),
    "energy": BuiltIn("learned.adversarial:Energy", imitating.EnergySettings),
    "gmmil": BuiltIn("learned.kernels:Gmmil", imitating.ReferenceSettings),
    "learned-kernel": BuiltIn("learned.kernels:LearnedKernel", imitating.ReferenceSettings),
    "sinkhorn": BuiltIn("learned.sinkhorn:Sinkhorn", imitating.SinkhornSettings),
    "relative-entropy": BuiltIn("learned.relative_entropy:RelativeEntropy", imitating.LearnedRewardSettings),
}
"""Bonuses for being like the run's `demos`."""
SHIPPED = BUILT_IN | LEARNED_REWARDS
FACTORS = {
    "first-visit": BuiltIn("counts:EpisodicCount", remembering.FirstVisitSettings),
    "episodic-count": BUILT_IN["episodic-count"],
    "e3b": BUILT_IN["e3b"],
    "ngu": BuiltIn("ngu:NguEpisodic", remembering.NguEpisodicSettings),
    "deir": BUILT_IN["deir"],
}
"""What `--episodic` can multiply a bonus by."""


def bonus_class(name: str) -> Any:
    """Imports a built-in bonus or a `module:Class` plug-in, and TensorFlow with it."""
    return SHIPPED[name].load() if name in SHIPPED else load("bonus", name)


def settings_class(name: str) -> type[Settings]:
    if name == "none":
        return Settings
    if name in SHIPPED:
        return SHIPPED[name].settings
    if not is_plug_in(name):
        choices = f"Choose from {', '.join(SHIPPED)} and none, or give module:Class."
        raise UsageError(f"unknown bonus {name!r}. {suggest(name, SHIPPED, choices)}")
    settings = getattr(bonus_class(name), "Settings", None)
    if not (isinstance(settings, type) and issubclass(settings, Settings)):
        raise UsageError(f"{name} must extend ppo_db.Bonus, and its Settings must extend ppo_db.Settings.")
    if taken := RESERVED_SETTINGS.intersection(settings.model_fields):
        raise UsageError(f"{name} has a setting called {min(taken)}, which ppo-db uses itself. Rename it.")
    return settings


def is_learned_reward(name: str) -> bool:
    return issubclass(settings_class(name), imitating.LearnedRewardSettings)


def has_memory(name: str) -> bool:
    if is_plug_in(name):
        return issubclass(bonus_class(name), pkgutil.resolve_name("ppo_db.bonuses.memory:MemoryBonus"))
    return issubclass(settings_class(name), remembering.MemorySettings)


def factor_settings(config: Config) -> Settings:
    group = FACTORS[config.episodic].settings
    for name in config.episodic_settings:
        if name not in group.model_fields:
            raise UsageError(
                f"the factor {config.episodic} has no setting {name!r}. {suggest(name, group.model_fields)}"
            )
    return validated(group, config.episodic_settings)


def bonus_parts(config: Config) -> list[tuple[str, Settings]]:
    """The name and settings of the bonus, and of its episodic factor if it has one."""
    parts = [(config.bonus, validated(settings_class(config.bonus), config.bonus_settings))]
    if config.episodic != "none":
        parts.append((f"the factor {config.episodic}", factor_settings(config)))
    return parts


def loss_weight_table() -> dict[str, dict[str, str]]:
    """The original's KL and contrastive weights. The last row, `other`, is for all games not listed."""
    lines = resources.files("ppo_db.config").joinpath("loss-weights.csv").read_text("utf-8").splitlines()
    return {row["game"]: row for row in csv.DictReader(lines)}


def loss_weights(game: str, variant: str) -> dict[str, float]:
    table = loss_weight_table()
    row, column = table.get(game, table["other"]), variant.partition("+")[0]
    return {f"loss_{term}_weight": float(row[f"{column}_{term}"]) for term in ("kl", "nce")}
