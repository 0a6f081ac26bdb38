"""The settings of each bonus, kept apart from the networks so that checking them needs no TensorFlow."""

import csv
import importlib
import importlib.util
import pkgutil
from importlib import resources
from typing import Any, NamedTuple

from pydantic import Field

from ppo_db.config.fields import Count, Fraction, Settings, Weight, Whole
from ppo_db.config.names import RESERVED_SETTINGS, is_plug_in
from ppo_db.errors import UsageError, suggest
from ppo_db.quiet import import_tensorflow


class DynamicBottleneckSettings(Settings):
    """Bonus db"""

    loss_kl_weight: Weight = 0.1
    """Weight of the KL term. On Atari the default depends on game and variant."""
    loss_l2_weight: Weight = 0.1
    """Weight of the prediction loss."""
    loss_nce_weight: Weight = 0.01
    """Weight of the contrastive loss. On Atari the default depends on game and variant."""
    momentum_tau: Fraction = 0.001
    """How far the momentum networks move toward the online ones after each epoch."""
    no_momentum: bool = False
    """Take targets from the online networks, as they stand when an epoch starts."""
    exact_targets: bool = False
    """Compute the momentum targets for every epoch, as the original does, not once per rollout."""
    project_mean: bool = False
    """Project the predicted mean, not a sample around it."""
    db_grad_clip: Weight = 50.0
    """Clip the bottleneck's gradients to this norm; 0 is off."""
    aug: bool = False
    """Shift the bottleneck's images at random."""


class ForwardDynamicsSettings(Settings):
    """Bonuses icm and random-features"""

    normalize_features: bool = False
    """Standardise each observation's features."""


class DisagreementSettings(ForwardDynamicsSettings):
    """Bonus disagreement"""

    ensemble_size: Count = Field(5, ge=2)
    """Forward models."""


class DistillationSettings(Settings):
    """Bonus rnd"""

    update_proportion: Fraction = Field(1.0, gt=0)
    """The share of each minibatch that trains the bonus."""
    warmup_steps: Whole = 128
    """Random steps of every env, from which the bonus's frame statistics start."""


class CuriosityBottleneckSettings(DistillationSettings):
    """Bonus cb"""

    cb_game_rewards: bool = False
    """Let the compressor predict the game's return. The run is then not reward-free."""
    cb_beta: Weight = 0.001
    """Weight of the KL term."""


class BuiltIn(NamedTuple):
    location: str
    settings: type[Settings]


BUILT_IN = {
    "db": BuiltIn("dynamic_bottleneck:DynamicBottleneck", DynamicBottleneckSettings),
    "icm": BuiltIn("forward_dynamics:Icm", ForwardDynamicsSettings),
    "random-features": BuiltIn("forward_dynamics:RandomFeatures", ForwardDynamicsSettings),
    "disagreement": BuiltIn("forward_dynamics:Disagreement", DisagreementSettings),
    "rnd": BuiltIn("distillation:RandomNetworkDistillation", DistillationSettings),
    "cb": BuiltIn("distillation:CuriosityBottleneck", CuriosityBottleneckSettings),
}


def bonus_class(name: str) -> Any:
    """Imports a built-in bonus or a `module:Class` plug-in, and TensorFlow with it."""
    if name in BUILT_IN:
        return pkgutil.resolve_name(f"ppo_db.bonuses.{BUILT_IN[name].location}")
    module, _, attribute = name.partition(":")
    try:
        if importlib.util.find_spec(module):
            import_tensorflow()  # Quietly, before the plug-in does.
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise UsageError(
            f"cannot import the bonus {name!r}: {type(error).__name__}: {error}. "
            "Write module:Class, with the module in the current folder or on PYTHONPATH."
        ) from error


def settings_class(name: str) -> type[Settings]:
    if name == "none":
        return Settings
    if name in BUILT_IN:
        return BUILT_IN[name].settings
    if not is_plug_in(name):
        choices = f"Choose from {', '.join(BUILT_IN)} and none, or give module:Class."
        raise UsageError(f"unknown bonus {name!r}. {suggest(name, BUILT_IN, choices)}")
    settings = getattr(bonus_class(name), "Settings", None)
    if not (isinstance(settings, type) and issubclass(settings, Settings)):
        raise UsageError(f"{name} must extend ppo_db.Bonus, and its Settings must extend ppo_db.Settings.")
    if taken := RESERVED_SETTINGS.intersection(settings.model_fields):
        raise UsageError(f"{name} has a setting called {min(taken)}, which ppo-db uses itself. Rename it.")
    return settings


def loss_weight_table() -> dict[str, dict[str, str]]:
    """The original's KL and contrastive weights. The last row, `other`, is for all games not listed."""
    lines = resources.files("ppo_db.config").joinpath("loss-weights.csv").read_text("utf-8").splitlines()
    return {row["game"]: row for row in csv.DictReader(lines)}


def loss_weights(game: str, variant: str) -> dict[str, float]:
    table = loss_weight_table()
    row, column = table.get(game, table["other"]), variant.partition("+")[0]
    return {f"loss_{term}_weight": float(row[f"{column}_{term}"]) for term in ("kl", "nce")}
