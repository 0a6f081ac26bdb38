"""The algorithms that `ReplayOptimizer` runs: their settings and their rows.

Settings that count steps count agent steps, summed over all envs and ranks.
"""

import dataclasses

from pydantic import Field

from ppo_db.config.algorithms.replay_sizes import check_replay_size
from ppo_db.config.algorithms.row import Algorithm
from ppo_db.config.fields import Count, Fraction, Number, Positive, Settings, Weight, Whole
from ppo_db.config.schema import CommonSettings
from ppo_db.errors import UsageError


class OffPolicySettings(Settings):
    """Off-policy algorithms"""

    bonus_batch_size: Count = Field(256, le=1_000_000)
    """The number of stored steps in each gradient step of the bonus."""
    bonus_every: Count = 64
    """The number of env steps between gradient steps of the bonus."""


class ReplaySettings(OffPolicySettings):
    """Algorithms with a replay buffer"""

    replay_size: Count = 100_000
    """The number of steps that each rank's replay buffer holds."""
    learning_starts: Whole = 1000
    """The number of env steps before the first gradient step on the replay buffer."""
    replay_ratio: Positive = Field(0.25, le=1000)
    """The number of gradient steps per env step."""
    batch_size: Count = Field(128, le=1_000_000)
    """The number of steps, or of sequences, that each rank samples for a gradient step."""


class WindowSettings(ReplaySettings):
    """Algorithms that replay single steps"""

    n_step: Count = Field(1, le=1000)
    """The number of rewards in each target. Keep it at 5 or less: nothing corrects for off-policy actions."""


class TargetSettings(Settings):
    """Algorithms with a target network"""

    tau: Fraction = Field(1.0, gt=0)
    """The fraction of the way that a target network moves toward the trained one each time. 1 copies it."""


class QSettings(TargetSettings, OffPolicySettings):
    """Q learning"""

    double: bool = False
    """Use double Q learning: the trained network chooses the action that the target network values."""
    target_every: Count = 1000
    """The number of env steps between moves of the target network.
    Moves that fall within one segment are made together, before the training that follows it."""
    initial_epsilon: Fraction = 1.0
    """The share of random actions at the start of training."""
    final_epsilon: Fraction = 0.01
    """The share of random actions after --epsilon_steps, and whenever the trained agent samples its actions."""
    epsilon_steps: Count = 100_000
    """The number of env steps over which that share falls from --initial_epsilon to --final_epsilon."""


class DqnSettings(QSettings, WindowSettings):
    """Algorithms dqn and double-dqn"""

    lr_cycle: Whole = 0
    """Lower the learning rate linearly to zero over this many env steps, again and again. 0 keeps it constant.
    The policy is steadiest at a cycle's end. --anneal_steps replaces the cycles with a single fall."""


class ActionGapSettings(DqnSettings):
    """Algorithms al and pal"""

    action_gap: Fraction = Field(0.9, lt=1)
    """The paper's κ: an action's target is lowered by κ times the gap between its Q value and the best one."""
    persistent: bool = False
    """Use the gap at the next state instead, where that is smaller."""


class C51Settings(DqnSettings):
    """Algorithm c51"""

    atoms: Count = Field(51, ge=2, le=10_000)
    """The number of evenly spaced returns over which the network gives a distribution."""
    v_min: Number = -10.0
    """The lowest of those returns. The range from --v_min to --v_max must cover the env's discounted returns."""
    v_max: Number = 10.0
    """The highest of those returns."""


class NStepQSettings(QSettings):
    """Algorithm nstep-q"""

    mixed_epsilons: bool = True
    """Let each training env draw its own final ε from 0.1, 0.01 and 0.5."""


class SequenceSettings(ReplaySettings):
    """Algorithms that replay sequences"""

    sequence_length: Count = Field(16, le=10_000)
    """The number of steps in a sampled sequence. ddpg and td3 use it only with --recurrent."""


class DdpgSettings(TargetSettings, SequenceSettings, WindowSettings):
    """Algorithms ddpg and td3"""

    action_noise: Weight = 0.1
    """The standard deviation of the exploration noise, on actions that are scaled to ±1."""
    noise_correlation: Fraction = Field(0.0, lt=1)
    """The correlation of that noise from one step to the next. 0.85 gives the Ornstein-Uhlenbeck noise of DDPG."""
    action_penalty: Weight = 0.0
    """The weight of the squared action in the actor's loss."""
    critics: Count = Field(1, le=16)
    """The number of critics. Targets take the lowest of their values."""
    target_noise: Weight = 0.0
    """The standard deviation of the noise that is added to the target's action."""
    target_noise_clip: Weight = 0.5
    """The noise on the target's action is clipped to ± this value."""
    actor_delay: Count = 1
    """The number of gradient steps of the critics for each step of the actor and the target networks."""
    burn_in: Whole = 4
    """With --recurrent: the number of steps at a sequence's start that only fill the memory, and have no loss."""


class TemperatureSettings(Settings):
    """Algorithms sac and pcl"""

    temperature: Positive = 1.0
    """The reward α for each unit of the policy's entropy. For sac, this is only its first value."""


class SacSettings(TemperatureSettings, TargetSettings, WindowSettings):
    """Algorithm sac"""

    learn_temperature: bool = True
    """Adjust the temperature so that the policy's entropy stays at --target_entropy."""
    target_entropy: Number | None = None
    """The entropy to aim for. Without this flag, minus the number of action dimensions."""


class AcerSettings(TargetSettings, SequenceSettings):
    """Algorithm acer"""

    truncation: Positive = 10.0
    """Importance weights are truncated at this value."""
    trust_region: Weight = 1.0
    """The paper's δ: how far a gradient may lead away from the average policy, which moves at the rate --tau."""
    ent_coeff: Weight = 0.01
    """The weight of the policy's entropy."""
    vf_coeff: Weight = 0.5
    """The weight of the critic's loss, which is half the mean squared error."""


class PclSettings(TemperatureSettings, SequenceSettings):
    """Algorithm pcl"""

    window: Count = Field(10, le=1000)
    """The length of the longest path whose values and rewards are made consistent."""
    vf_coeff: Weight = 0.5
    """The weight of the value loss, which is half the mean squared error."""


_RULES = "ppo_db.learners.off_policy"


@dataclasses.dataclass(frozen=True, kw_only=True)
class OffPolicy(Algorithm):
    """An algorithm that `ReplayOptimizer` runs, with a `ReplayRule` of its own."""

    rule: str
    """That rule, as `module:Class`."""
    learner: str = f"{_RULES}.optimizer:ReplayOptimizer"
    lacks: frozenset[str] = frozenset(
        {"gae_lambda", "use_news", "bootstrap_timeouts", "true_final_observations"}
        | {"two_streams", "ext_gamma", "norm_ext_rew"}
    )

    def check_sizes(self, run: CommonSettings, own: OffPolicySettings, envs: int) -> None:
        check_replay_size(run, envs)
        if self.defining and all(getattr(own, name) != value for name, value in self.defining.items()):
            name, value = next(iter(self.defining.items()))
            raise UsageError(f"with {name} {getattr(own, name)}, this is not {run.algo}. Give --{name} {value:d}.")
        if isinstance(own, C51Settings) and own.v_min >= own.v_max:
            raise UsageError(f"v_min {own.v_min:g} is not below v_max {own.v_max:g}. Change one of them.")
        if not (run.recurrent and isinstance(own, DdpgSettings)):
            return
        if own.n_step > 1:
            raise UsageError(f"a recurrent {run.algo} learns from single steps. Leave --n_step out.")
        if own.burn_in >= own.sequence_length:
            raise UsageError(
                f"burn_in {own.burn_in} leaves nothing of sequence_length {own.sequence_length} to learn from. "
                "Lower --burn_in."
            )


_DQN = OffPolicy(
    rule=f"{_RULES}.q_learning:QLearning",
    policy="ppo_db.models.q_policy:QPolicy",
    policy_kind="Q values",
    settings=DqnSettings,
    actions=frozenset({"choice"}),
    masks_actions=True,
    is_judged_greedily=True,
)
_AL = dataclasses.replace(_DQN, rule=f"{_RULES}.advantage_learning:AdvantageLearning", settings=ActionGapSettings)
_DDPG = OffPolicy(
    rule=f"{_RULES}.ddpg:Ddpg",
    policy="ppo_db.models.control_policies:DeterministicPolicy",
    policy_kind="a deterministic actor",
    settings=DdpgSettings,
    actions=frozenset({"bounded"}),
    is_judged_greedily=True,
    recurrent=True,
)
ROWS = {
    "dqn": _DQN,
    "double-dqn": dataclasses.replace(_DQN, defining={"double": True}),
    "al": _AL,
    "pal": dataclasses.replace(_AL, defining={"persistent": True}),
    "c51": dataclasses.replace(
        _DQN,
        rule=f"{_RULES}.c51:CategoricalQLearning",
        policy="ppo_db.models.q_policy:CategoricalQPolicy",
        policy_kind="distributions of returns",
        settings=C51Settings,
    ),
    "nstep-q": dataclasses.replace(_DQN, rule=f"{_RULES}.nstep_q:NStepQLearning", settings=NStepQSettings),
    "sac": dataclasses.replace(
        _DDPG,
        rule=f"{_RULES}.sac:Sac",
        policy="ppo_db.models.control_policies:SquashedPolicy",
        policy_kind="a squashed Gaussian actor",
        settings=SacSettings,
        recurrent=False,
    ),
    "ddpg": _DDPG,
    "td3": dataclasses.replace(_DDPG, defining={"critics": 2, "target_noise": 0.2, "actor_delay": 2}),
    "acer": OffPolicy(
        rule=f"{_RULES}.acer:make_acer",
        policy="ppo_db.models.policies:make_acer_policy",
        settings=AcerSettings,
        actions=frozenset({"choice", "bounded", "unbounded"}),
    ),
    "pcl": OffPolicy(rule=f"{_RULES}.pcl:Pcl", settings=PclSettings, masks_actions=True),
}
