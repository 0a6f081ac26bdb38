"""The settings of the off-policy algorithms. Counts of steps are agent steps, over all envs and ranks."""

from pydantic import Field

from ppo_db.config.fields import Count, Fraction, Number, Positive, Settings, Weight, Whole


class OffPolicySettings(Settings):
    """Off-policy algorithms"""

    bonus_batch_size: Count = Field(256, le=1_000_000)
    """Stored steps in each gradient step of the bonus."""
    bonus_every: Count = 64
    """Steps between the bonus's gradient steps."""


class ReplaySettings(OffPolicySettings):
    """Algorithms with a replay"""

    replay_size: Count = 100_000
    """The latest steps that each rank keeps."""
    learning_starts: Whole = 1000
    """Steps before the first gradient step on the replay."""
    replay_ratio: Positive = Field(0.25, le=1000)
    """Gradient steps on the replay per step."""
    batch_size: Count = Field(128, le=1_000_000)
    """Steps, or else sequences, that each rank samples for a gradient step."""


class WindowSettings(ReplaySettings):
    """Algorithms with a replay of single steps"""

    n_step: Count = Field(1, le=1000)
    """Rewards in each target. Nothing corrects for older policies' actions, so keep it at 5 or less."""


class TargetSettings(Settings):
    """Algorithms with a target network"""

    tau: Fraction = Field(1.0, gt=0)
    """How far a target network moves toward the trained one each time; 1 copies it."""


class QSettings(TargetSettings, OffPolicySettings):
    """Q learning"""

    double: bool = False
    """Let the trained network choose the action that the target network values."""
    target_every: Count = 1000
    """Steps between moves of the target network. Those that fall within a round are made together, before it trains."""
    initial_epsilon: Fraction = 1.0
    """The share of random actions at first."""
    final_epsilon: Fraction = 0.01
    """The share at the end, and when the trained agent samples its actions."""
    epsilon_steps: Count = 100_000
    """Steps over which it falls from the one to the other."""


class DqnSettings(QSettings, WindowSettings):
    """Algorithms dqn and double-dqn"""


class ActionGapSettings(DqnSettings):
    """Algorithms al and pal"""

    action_gap: Fraction = Field(0.9, lt=1)
    """κ: the share of an action's gap to the best one by which its target is lowered."""
    persistent: bool = False
    """Take the gap at the next state, where that is smaller."""


class C51Settings(DqnSettings):
    """Algorithm c51"""

    atoms: Count = Field(51, ge=2, le=10_000)
    """Evenly spaced returns, over which the network gives a distribution."""
    v_min: Number = -10.0
    """The lowest of them. With v_max, it must cover the discounted returns."""
    v_max: Number = 10.0
    """The highest."""


class NStepQSettings(QSettings):
    """Algorithm nstep-q"""

    mixed_epsilons: bool = True
    """Let each training env draw its final ε from 0.1, 0.01 and 0.5."""


class SequenceSettings(ReplaySettings):
    """Algorithms with a replay of sequences"""

    sequence_length: Count = Field(16, le=10_000)
    """Steps in a sampled sequence. ddpg and td3 use it only with --recurrent."""


class DdpgSettings(TargetSettings, SequenceSettings, WindowSettings):
    """Algorithms ddpg and td3"""

    action_noise: Weight = 0.1
    """The standard deviation of the noise on actions, as if their bounds were ±1."""
    noise_correlation: Fraction = Field(0.0, lt=1)
    """Of that noise from one step to the next. 0.85 is the Ornstein-Uhlenbeck process of DDPG's paper."""
    action_penalty: Weight = 0.0
    """Weight of the squared action in the actor's loss."""
    critics: Count = Field(1, le=16)
    """Targets take the lowest value of this many."""
    target_noise: Weight = 0.0
    """The standard deviation of the noise on the target's action."""
    target_noise_clip: Weight = 0.5
    """Its limit."""
    actor_delay: Count = 1
    """Gradient steps of the critics for each one of the actor and the targets."""
    burn_in: Whole = 4
    """With --recurrent, the steps at a sequence's start that only fill the memory."""


class TemperatureSettings(Settings):
    """Algorithms sac and pcl"""

    temperature: Positive = 1.0
    """α, the reward per unit of entropy. sac only starts from it."""


class SacSettings(TemperatureSettings, TargetSettings, WindowSettings):
    """Algorithm sac"""

    learn_temperature: bool = True
    """Move the temperature so as to hold the entropy at its target."""
    target_entropy: Number | None = None
    """That target. Unset: minus the number of action dimensions."""


class AcerSettings(TargetSettings, SequenceSettings):
    """Algorithm acer"""

    truncation: Positive = 10.0
    """The largest importance weight."""
    trust_region: Weight = 1.0
    """δ: how far a step's gradient may lead away from the average policy, which --tau moves."""
    ent_coeff: Weight = 0.01
    """Weight of the entropy."""
    vf_coeff: Weight = 0.5
    """Weight of the critic's loss, which is half the mean squared error."""


class PclSettings(TemperatureSettings, SequenceSettings):
    """Algorithm pcl"""

    window: Count = Field(10, le=1000)
    """The longest path that is made consistent."""
    vf_coeff: Weight = 0.5
    """Weight of the values' loss, which is half the mean squared error."""
