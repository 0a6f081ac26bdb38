"""The settings of the rewards that are learned from demonstrations."""

from typing import ClassVar, Literal

from pydantic import Field

from ppo_db.config.fields import Count, Positive, Settings, Sizes, Weight
from ppo_db.config.schema import CommonSettings


class LearnedRewardSettings(Settings):
    """Rewards learned from --demos"""

    has_own_scale: ClassVar[bool] = False
    """Whether the reward's zero and unit have a meaning. If they do not, the reward is standardised by default."""

    reward_inputs: Literal["state-action", "state", "state-state"] = "state-action"
    """What the reward is given of each step. With state and state-state, the dataset needs no actions."""
    reward_hidden: Sizes = Field((64, 64), min_length=1)
    """The widths of the reward network's hidden layers. gmmil and relative-entropy have no network."""


class PenaltySettings(LearnedRewardSettings):
    """Bonuses gail and wasserstein"""

    gradient_penalty: Weight = 0.0
    """The weight of the gradient penalty, which holds the slope near 1 between the expert's steps and the policy's."""


class GailSettings(PenaltySettings):
    """Bonus gail"""

    has_own_scale = True

    gail_reward: Literal["softplus", "logit", "probability"] = "softplus"
    """How the discriminator's output D becomes a reward: −ln(1 − D), ln(D / (1 − D)), or D itself."""


class WassersteinSettings(PenaltySettings):
    """Bonus wasserstein"""

    gradient_penalty: Weight = 10.0
    """The weight of the gradient penalty. With 0, the layers are spectrally normalised instead."""


class LossSensitiveSettings(LearnedRewardSettings):
    """Bonus loss-sensitive"""

    margin_per_distance: Positive = 0.5
    """The margin λ by which an expert's step should outscore the policy's, per unit of L1 distance between them."""


class EnergySettings(LearnedRewardSettings):
    """Bonus energy"""

    energy_margin: Positive = 1.0
    """The autoencoder is trained to reconstruct the policy's steps badly, until their squared error reaches this."""


class ReferenceSettings(LearnedRewardSettings):
    """Bonuses gmmil, learned-kernel and sinkhorn"""

    reference_steps: Count = Field(256, ge=2, le=4096)
    """Each step is compared with this many steps of the expert, and with as many of the policy."""


class SinkhornSettings(ReferenceSettings):
    """Bonus sinkhorn"""

    sinkhorn_reward: Literal["potential", "cost"] = "potential"
    """With potential, a step is charged what more steps like it would add to the transport distance.
    With cost, it is charged its cost in the transport plan, as in the paper."""
    sinkhorn_epsilon: Positive = 0.01
    """The weight of the transport plan's entropy."""
    sinkhorn_iterations: Count = Field(30, le=10_000)
    """The number of Sinkhorn iterations that find the transport plan."""


def reads_actions(config: CommonSettings) -> bool:
    """Whether a run needs the actions of its `demos`."""
    return config.bonus_settings.get("reward_inputs", "state-action") == "state-action"
