"""The settings of the bonuses that score each transition by itself."""

from pydantic import Field

from ppo_db.config.fields import Count, Fraction, Settings, Weight, Whole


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
