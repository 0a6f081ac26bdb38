"""The settings of the bonuses that score each transition by itself."""

from pydantic import Field

from ppo_db.config.fields import Count, Fraction, Settings, Weight, Whole


class DynamicBottleneckSettings(Settings):
    """Bonus db"""

    loss_kl_weight: Weight = 0.1
    """The weight of the KL term, which compresses the latent. On Atari, the default depends on the game and noise."""
    loss_l2_weight: Weight = 0.1
    """The weight of the loss for predicting the next observation's features."""
    loss_nce_weight: Weight = 0.01
    """The weight of the contrastive loss. On Atari, the default depends on the game and noise."""
    momentum_tau: Fraction = 0.001
    """The fraction of the way that the momentum networks move toward the online ones after each epoch."""
    no_momentum: bool = False
    """Use no momentum networks: take the targets from the online networks at the start of each epoch."""
    exact_targets: bool = False
    """Compute the momentum targets again for every epoch, as the paper's code does, instead of once per rollout."""
    project_mean: bool = False
    """Give the contrastive loss the mean of the predicted features, instead of a sample around it."""
    newest_frame: bool = False
    """Show the bottleneck only the newest frame of each stack. Whole stacks overlap, so their noise is predictable."""
    db_grad_clip: Weight = 50.0
    """Clip the bottleneck's gradients to this norm. 0 means no clipping."""
    aug: bool = False
    """Augment the bottleneck's input images with small random shifts."""

    def contrastive_negatives(self, minibatch: int) -> int:
        """The contrastive loss takes each other transition of a rank's minibatch as a negative."""
        return minibatch - 1


class LocalBottleneckSettings(Settings):
    """Bonus db-local"""

    loss_kl_weight: Weight = 0.003
    """The weight of a region's KL term beside its contrastive loss. With much more, the latent drops small sprites."""


class ForwardDynamicsSettings(Settings):
    """Bonuses icm and random-features"""

    normalize_features: bool = False
    """Standardise each observation's features."""


class DisagreementSettings(ForwardDynamicsSettings):
    """Bonus disagreement"""

    ensemble_size: Count = Field(5, ge=2)
    """The number of forward models whose disagreement is the bonus."""


class DistillationSettings(Settings):
    """Bonus rnd, and those built on it: cb, noveld and ngu"""

    update_proportion: Fraction = Field(1.0, gt=0)
    """The share of each minibatch that trains the bonus."""
    warmup_steps: Whole = 128
    """The number of random steps that each env plays before training, to measure the frames' mean and spread."""


class CuriosityBottleneckSettings(DistillationSettings):
    """Bonus cb"""

    cb_game_rewards: bool = True
    """Let the compressor predict the game's return, as its authors do. The run is then not reward-free.
    With 0 it has nothing to predict, and the bonus is only leftover fitting error."""
    cb_beta: Weight = 0.001
    """The weight of the compressor's KL term."""

    @property
    def learns_from_game_rewards(self) -> bool:
        return self.cb_game_rewards
