"""The table of bonuses. Rows name their classes as text, so that checking settings needs no TensorFlow."""

import csv
import pkgutil
from importlib import resources
from typing import Any, NamedTuple

from ppo_db.config.bonuses import learned, memory
from ppo_db.config.bonuses.stateless import (
    CuriosityBottleneckSettings,
    DisagreementSettings,
    DistillationSettings,
    DynamicBottleneckSettings,
    ForwardDynamicsSettings,
    LocalBottleneckSettings,
)
from ppo_db.config.fields import Settings, validated
from ppo_db.config.plug_ins import is_plug_in, load
from ppo_db.config.schema import CommonSettings
from ppo_db.errors import UsageError, suggest


class BuiltIn(NamedTuple):
    location: str
    settings: type[Settings]

    def load(self) -> Any:
        return pkgutil.resolve_name(f"ppo_db.bonuses.{self.location}")


BUILT_IN = {
    "db": BuiltIn("dynamic_bottleneck:DynamicBottleneck", DynamicBottleneckSettings),
    "db-local": BuiltIn("local_bottleneck:LocalBottleneck", LocalBottleneckSettings),
    "icm": BuiltIn("forward_dynamics:Icm", ForwardDynamicsSettings),
    "random-features": BuiltIn("forward_dynamics:RandomFeatures", ForwardDynamicsSettings),
    "disagreement": BuiltIn("forward_dynamics:Disagreement", DisagreementSettings),
    "rnd": BuiltIn("distillation:RandomNetworkDistillation", DistillationSettings),
    "cb": BuiltIn("distillation:CuriosityBottleneck", CuriosityBottleneckSettings),
    "db-episodic": BuiltIn("episodic_bottleneck:EpisodicBottleneck", memory.EpisodicBottleneckSettings),
    "count": BuiltIn("counts:Count", memory.CountSettings),
    "sprite-count": BuiltIn("sprite_count:SpriteCount", memory.SpriteCountSettings),
    "episodic-count": BuiltIn("counts:EpisodicCount", memory.EpisodicCountSettings),
    "e3b": BuiltIn("e3b:E3b", memory.E3bSettings),
    "ride": BuiltIn("ride:Ride", memory.RideSettings),
    "noveld": BuiltIn("noveld:NovelD", memory.NovelDSettings),
    "re3": BuiltIn("re3:Re3", memory.Re3Settings),
    "ngu": BuiltIn("ngu:Ngu", memory.NguSettings),
    "deir": BuiltIn("deir:Deir", memory.DeirSettings),
}
LEARNED_REWARDS = {
    "gail": BuiltIn("learned.adversarial:Gail", learned.GailSettings),
    "wasserstein": BuiltIn("learned.adversarial:Wasserstein", learned.WassersteinSettings),
    "loss-sensitive": BuiltIn("learned.adversarial:LossSensitive", learned.LossSensitiveSettings),
    "energy": BuiltIn("learned.adversarial:Energy", learned.EnergySettings),
    "gmmil": BuiltIn("learned.kernels:Gmmil", learned.ReferenceSettings),
    "learned-kernel": BuiltIn("learned.kernels:LearnedKernel", learned.ReferenceSettings),
    "sinkhorn": BuiltIn("learned.sinkhorn:Sinkhorn", learned.SinkhornSettings),
    "relative-entropy": BuiltIn("learned.relative_entropy:RelativeEntropy", learned.LearnedRewardSettings),
}
"""These bonuses pay the agent for playing as the run's `demos` do."""
SHIPPED = BUILT_IN | LEARNED_REWARDS
WITHOUT_WEIGHTS = ("none", "count", "sprite-count", "episodic-count")
ONLY_FOR_ATARI = ("db-local", "sprite-count")
FACTORS = {
    "first-visit": BuiltIn("counts:EpisodicCount", memory.FirstVisitSettings),
    "episodic-count": BUILT_IN["episodic-count"],
    "e3b": BUILT_IN["e3b"],
    "ngu": BuiltIn("ngu:NguEpisodic", memory.NguEpisodicSettings),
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
    return settings


def is_learned_reward(name: str) -> bool:
    return issubclass(settings_class(name), learned.LearnedRewardSettings)


def has_memory(name: str) -> bool:
    if is_plug_in(name):
        return issubclass(bonus_class(name), pkgutil.resolve_name("ppo_db.bonuses.memory:MemoryBonus"))
    return issubclass(settings_class(name), memory.MemorySettings)


def factor_settings(config: CommonSettings) -> Settings:
    group = FACTORS[config.episodic].settings
    for name in config.episodic_settings:
        if name not in group.model_fields:
            raise UsageError(
                f"the factor {config.episodic} has no setting {name!r}. {suggest(name, group.model_fields)}"
            )
    return validated(group, config.episodic_settings)


def bonus_parts(config: CommonSettings) -> list[tuple[str, Settings]]:
    """The name and settings of the bonus, and of its episodic factor if it has one."""
    parts = [(config.bonus, validated(settings_class(config.bonus), config.bonus_settings))]
    if config.episodic != "none":
        parts.append((f"the factor {config.episodic}", factor_settings(config)))
    return parts


def loss_weight_table() -> dict[str, dict[str, str]]:
    """The KL and contrastive weights of the paper's code, by game. The row `other` serves all other games."""
    lines = resources.files("ppo_db.config.bonuses").joinpath("loss-weights.csv").read_text("utf-8").splitlines()
    return {row["game"]: row for row in csv.DictReader(lines)}


def loss_weights(game: str, variant: str) -> dict[str, float]:
    table = loss_weight_table()
    row, column = table.get(game, table["other"]), variant.partition("+")[0]
    return {f"loss_{term}_weight": float(row[f"{column}_{term}"]) for term in ("kl", "nce")}
