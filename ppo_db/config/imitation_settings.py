"""The settings of rewards that are learned from demonstrations, and of algorithms that only read stored episodes."""

from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from ppo_db.config.fields import Count, Fraction, Positive, Settings, Sizes, Weight

if TYPE_CHECKING:
    from ppo_db.config.schema import Config


class LearnedRewardSettings(Settings):
    """Rewards learned from --demos"""

    has_own_scale: ClassVar[bool] = False
    """Otherwise its zero and its unit mean nothing, and new runs standardise it."""

    reward_inputs: Literal["state-action", "state", "state-state"] = "state-action"
    """What the reward sees of a step. The last two need no actions in the dataset."""
    reward_hidden: Sizes = Field((64, 64), min_length=1)
    """Widths of its network's hidden layers. gmmil and relative-entropy have none."""


class PenaltySettings(LearnedRewardSettings):
    """Bonuses gail and wasserstein"""

    gradient_penalty: Weight = 0.0
    """Weight of the penalty on slopes other than 1 between the two kinds of play; 0 is off."""


class GailSettings(PenaltySettings):
    """Bonus gail"""

    has_own_scale = True

    gail_reward: Literal["softplus", "logit", "probability"] = "softplus"
    """Of the discriminator D: −ln(1 − D), ln(D / (1 − D)), or D."""


class WassersteinSettings(PenaltySettings):
    """Bonus wasserstein"""

    gradient_penalty: Weight = 10.0
    """Weight of the penalty on slopes other than 1. With 0, the layers are spectrally normalised instead."""


class LossSensitiveSettings(LearnedRewardSettings):
    """Bonus loss-sensitive"""

    margin_per_distance: Positive = 0.5
    """λ: by how much an expert's step is to outscore the policy's, per unit of L1 distance between them."""


class EnergySettings(LearnedRewardSettings):
    """Bonus energy"""

    energy_margin: Positive = 1.0
    """The squared error up to which the autoencoder is made worse on the policy's steps."""


class ReferenceSettings(LearnedRewardSettings):
    """Bonuses gmmil, learned-kernel and sinkhorn"""

    reference_steps: Count = Field(256, ge=2, le=4096)
    """Steps of the expert, and as many of the policy, with which each step is compared."""


class SinkhornSettings(ReferenceSettings):
    """Bonus sinkhorn"""

    sinkhorn_reward: Literal["potential", "cost"] = "potential"
    """Charge what more such steps would add to the distance or, as the paper does, what a step pays in the plan."""
    sinkhorn_epsilon: Positive = 0.01
    """The weight of the transport plan's entropy."""
    sinkhorn_iterations: Count = Field(30, le=10_000)
    """Iterations that find the plan."""


class OfflineSettings(Settings):
    """Algorithms bc, bail and magail, whose steps count samples"""

    batch_size: Count = Field(256, le=1_000_000)
    """Steps that each rank samples for a gradient step."""
    rounds_per_update: Count = Field(100, le=100_000)
    """A round is one gradient step, or one simulated rollout of magail and the training on it."""
    held_out: Fraction = Field(0.1, lt=1)
    """The share of the episodes that only validates, rounded down."""


class BailSettings(OfflineSettings):
    """Algorithm bail"""

    kept_share: Fraction = Field(0.25, gt=0)
    """The share of the steps, those nearest to the upper envelope of the returns, that is cloned."""
    envelope_weight: Positive = 1000.0
    """K: how much more an envelope below a return costs than one above it."""


class MagailSettings(OfflineSettings):
    """Algorithm magail"""

    horizon: Count = Field(10, le=100)
    """Steps that the policy and the simulator take from each logged state."""
    likelihood_weight: Weight = 1.0
    """Weight of the logged steps' log-likelihood under both; 0 trains them through the discriminator alone."""


def reads_actions(config: "Config") -> bool:
    """Whether a run needs the actions of its `demos`."""
    return config.bonus_settings.get("reward_inputs", "state-action") == "state-action"
