"""The settings of the on-policy algorithms. They are fields of `Config`, as they were in 0.1.0."""

from typing import Literal

from pydantic import Field

from ppo_db.config.fields import Count, Fraction, Number, Positive, Settings, Weight


class OptionSettings(Settings):
    """Options of the on-policy algorithms, all off if unset"""

    average_reward: Fraction | None = None
    """Learn rewards less their average, without a discount. The value is the average's rate per step, such as 0.01."""
    critic_tau: Fraction | None = Field(None, gt=0)
    """Bootstrap each rollout from a copy of the critic, which moves this far toward it after each update."""
    td_weight: Weight | None = None
    """η of TD regularisation, such as 0.1: take this much of the critic's squared error off each advantage."""
    td_decay: Fraction = 0.999
    """The factor by which --td_weight shrinks with each update."""
    look_ahead: Number | None = None
    """ε, such as 0.1: follow g − ε · Hg, of the policy loss's gradient and Hessian. Not for npg and trpo."""
    squash: bool = False
    """ppo passes its Gaussian through tanh, so that actions stay within their bounds."""
    opponent: Fraction | None = Field(None, lt=1)
    """The share of ppo's training steps, such as 0.1, that an opponent takes, who learns to lower the return."""


class OnPolicySettings(OptionSettings):
    """Algorithms ppo, a2c, a3c, vpg, npg and trpo, teams and hierarchies"""

    nepochs: Count = 3
    """Passes over each rollout."""
    nminibatches: Count = 8
    """Minibatches per pass."""
    shuffle: Literal["segments", "samples", "none"] = "segments"
    """What minibatches are drawn from."""
    norm_adv: bool = True
    """Standardise advantages."""
    adv_scope: Literal["rollout", "minibatch"] = "rollout"
    """Over what advantages are standardised."""
    ent_coeff: Weight = 0.001
    """Weight of the entropy."""
    vf_coeff: Weight = 1.0
    """Weight of the value loss, which is half the mean squared error."""


class PpoSettings(OnPolicySettings):
    """Algorithm ppo"""

    clip_range: Positive = 0.1
    """PPO clips the probability ratio to 1 ± this."""
    target_kl: Weight = 0.0
    """PPO skips its remaining epochs once one's approximate KL exceeds this; 0 is off."""


class NaturalGradientSettings(OnPolicySettings):
    """Algorithms npg and trpo"""

    max_kl: Positive = 0.01
    """The size of an npg step, and trpo's limit."""
    cg_iterations: Count = 10
    """Conjugate gradient steps of npg and trpo."""
    cg_damping: Weight = 0.1
    """Added to the Fisher matrix's diagonal."""


class A3cSettings(OnPolicySettings):
    """Algorithm a3c"""

    a3c_workers: Count = Field(4, le=256)
    """Workers that take turns. Each gradient is this many gradient steps old, less one, when it is applied."""
