"""The algorithms that `PpoOptimizer` runs: their settings and their rows."""

import dataclasses
from typing import Literal

from pydantic import Field

from ppo_db.config.algorithms.row import Algorithm
from ppo_db.config.fields import Count, Fraction, Number, Positive, Settings, Weight, Whole
from ppo_db.config.schema import CommonSettings
from ppo_db.errors import UsageError, divisors_near


class OptionSettings(Settings):
    """Options of the on-policy algorithms, which are off unless you give them"""

    average_reward: Fraction | None = None
    """Learn from rewards minus their running average, instead of discounting them.
    The value, such as 0.01, is the rate at which the average is updated at each step."""
    critic_tau: Fraction | None = Field(None, gt=0)
    """Bootstrap from a slow copy of the critic, which moves this fraction of the way to it after each update."""
    td_weight: Weight | None = None
    """The η of TD regularisation, such as 0.1: subtract η times the critic's squared error from each advantage."""
    td_decay: Fraction = 0.999
    """The factor by which --td_weight shrinks with each update."""
    look_ahead: Number | None = None
    """A step size ε, such as 0.1: follow g − εHg, where g and H are the policy loss's gradient and Hessian.
    npg and trpo do not support it."""
    squash: bool = False
    """For ppo: pass the Gaussian's samples through tanh, so that actions stay within their bounds."""
    opponent: Fraction | None = Field(None, lt=1)
    """For ppo: let an opponent, which learns to lower the return, choose this share of the actions in training."""
    route: str = ""
    """For ppo: learn to play the route that a search found. Give the search's folder, or a kept episode as
    RUN:EPISODE. The game follows from it, and its run's steps count toward --num_timesteps."""
    curriculum: bool = False
    """With --route, which turns it on: start most episodes on the route, further back as the policy improves."""
    cloning_steps: Whole = 0
    """With --route: first take this many gradient steps that clone the route's actions."""
    self_imitation: bool = False
    """For ppo: remember the steps that led to a reward, and go on imitating them. --route turns it on."""
    imitation_coeff: Weight = 0.1
    """With --self_imitation: the weight of its loss."""
    imitation_memory: Count = 10_000
    """With --self_imitation: the number of steps that each rank remembers."""


class OnPolicySettings(OptionSettings):
    """Algorithms ppo, a2c, a3c, vpg, npg and trpo, teams and hierarchies"""

    nepochs: Count = 3
    """The number of passes over each rollout."""
    nminibatches: Count = 8
    """The number of minibatches in each pass."""
    shuffle: Literal["segments", "samples", "none"] = "segments"
    """What is shuffled to make minibatches: whole segments of one env, single steps, or nothing."""
    norm_adv: bool = True
    """Standardise the advantages."""
    adv_scope: Literal["rollout", "minibatch"] = "rollout"
    """Standardise the advantages over the whole rollout, or within each minibatch."""
    ent_coeff: Weight = 0.001
    """The weight of the policy's entropy, which keeps the policy from becoming deterministic too soon."""
    vf_coeff: Weight = 1.0
    """The weight of the value loss, which is half the mean squared error."""


class PpoSettings(OnPolicySettings):
    """Algorithm ppo"""

    clip_range: Positive = 0.1
    """PPO clips the ratio of new to old action probabilities to 1 ± this value."""
    target_kl: Weight = 0.0
    """Skip the remaining passes over a rollout once the approximate KL divergence exceeds this. 0 means never."""


class NaturalGradientSettings(OnPolicySettings):
    """Algorithms npg and trpo"""

    max_kl: Positive = 0.01
    """The KL divergence of each npg step, and the largest that trpo allows."""
    cg_iterations: Count = 10
    """The number of conjugate gradient iterations that find the natural gradient."""
    cg_damping: Weight = 0.1
    """The damping that is added to the Fisher matrix's diagonal."""


class A3cSettings(OnPolicySettings):
    """Algorithm a3c"""

    a3c_workers: Count = Field(4, le=256)
    """The number of simulated workers. With N workers, each gradient is N − 1 steps old when it is applied."""


ON_POLICY_NAMES = frozenset({*PpoSettings.model_fields, *NaturalGradientSettings.model_fields})
_RULES = "ppo_db.learners.on_policy"


def check_minibatches(run: CommonSettings, own: OnPolicySettings, envs: int) -> None:
    unit = "samples" if own.shuffle == "samples" else "segments"
    per_env = run.rollout_steps if unit == "samples" else run.nsegs_per_env
    if envs * per_env % own.nminibatches:
        raise UsageError(
            f"nminibatches {own.nminibatches} does not divide each rank's {envs * per_env} {unit} "
            f"({envs} envs × {per_env}). Use --nminibatches {divisors_near(envs * per_env, own.nminibatches)}."
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class OnPolicy(Algorithm):
    """An algorithm that `PpoOptimizer` runs, with an `UpdateRule` of its own."""

    rule: str
    """That rule, as `module:Class`."""
    learner: str = f"{_RULES}.optimizer:PpoOptimizer"
    settings: type[Settings] = OnPolicySettings
    masks_actions: bool = True
    tolerates: frozenset[str] = ON_POLICY_NAMES  # So that one config file or study can serve them all.
    options: frozenset[str] = frozenset({"average_reward", "critic_tau", "td_weight", "look_ahead"})

    def rule_for(self, options: OptionSettings) -> str:
        if options.self_imitation:
            return f"{_RULES}.self_imitation:SelfImitatingPpo"
        if options.squash:
            return f"{_RULES}.squashed:SquashedPpo"
        return self.rule if options.opponent is None else f"{_RULES}.opponent:PpoWithOpponent"

    def check_sizes(self, run: CommonSettings, own: OnPolicySettings, envs: int) -> None:
        if self.learns:
            check_minibatches(run, own, envs)
        if own.curriculum and envs < 2:
            raise UsageError("a curriculum needs an env for drills and one for whole games. Raise --envs_per_process.")


_ONE_STEP = {"nepochs": 1, "nminibatches": 1}
_NPG = OnPolicy(
    rule=f"{_RULES}.npg:Npg",
    settings=NaturalGradientSettings,
    options=frozenset({"average_reward", "critic_tau", "td_weight"}),
)
ROWS = {
    "ppo": OnPolicy(
        rule=f"{_RULES}.ppo:Ppo",
        policy="ppo_db.models.policies:make_ppo_policy",
        settings=PpoSettings,
        recurrent=True,
        options=frozenset(OptionSettings.model_fields),
    ),
    "vpg": OnPolicy(rule=f"{_RULES}.vpg:Vpg"),
    "a2c": OnPolicy(rule=f"{_RULES}.a2c:A2c", defining=_ONE_STEP, one_step_per_rollout=True, recurrent=True),
    "a3c": OnPolicy(
        rule=f"{_RULES}.a3c:A3c",
        settings=A3cSettings,
        defining=_ONE_STEP | {"norm_adv": False, "gae_lambda": 1.0},
        one_step_per_rollout=True,
        recurrent=True,
    ),
    "npg": _NPG,
    "trpo": dataclasses.replace(_NPG, rule=f"{_RULES}.trpo:Trpo"),
    "random": OnPolicy(rule=f"{_RULES}.uniform:NoUpdate", learns=False, options=frozenset()),
}
