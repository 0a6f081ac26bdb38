"""What a row of the table of algorithms says, for each kind of learner."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ppo_db.config import imitation_defaults
from ppo_db.config import replay_defaults as tuned
from ppo_db.config.fields import Settings
from ppo_db.config.on_policy_settings import (
    NaturalGradientSettings,
    OnPolicySettings,
    OptionSettings,
    PpoSettings,
)
from ppo_db.config.replay_sizes import check_replay
from ppo_db.config.sizes import check_minibatches

if TYPE_CHECKING:
    from ppo_db.config.schema import Config
    from ppo_db_envs.spec import EnvSpec  # Its package loads Gymnasium, which reading runs does without.


ON_POLICY_NAMES = frozenset({*PpoSettings.model_fields, *NaturalGradientSettings.model_fields})
ACTION_KINDS = {
    "choice": "one discrete choice",
    "choices": "several discrete choices at once",
    "bounded": "continuous actions with bounds",
    "unbounded": "continuous actions without bounds",
}
"""By `ActionSpec.kind`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Algorithm:
    """One row of the table."""

    learner: str
    """`module:Class` of its `Learner`."""
    policy: str = "ppo_db.models.policies:make_actor_critic"
    """`module:function` that makes its `Policy` from a config, an env's spec and layers."""
    settings: type[Settings] = Settings
    """Its own settings. Those of other algorithms are refused."""
    tolerates: frozenset[str] = frozenset()
    """Settings of other algorithms that it accepts without effect."""
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    vector_defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """More defaults, for envs without images."""
    check: Callable[["Config", int], None] = lambda config, envs: None
    """Raises UsageError for what it cannot do with this config and this many envs per rank."""
    recurrent: bool = False
    """Whether it can train a policy with memory."""
    one_step_per_rollout: bool = False
    """Whether nothing keeps a second gradient step on the same rollout sound."""
    learns: bool = True
    """False for uniform play, which reports show as the floor."""
    actions: frozenset[str] = frozenset(ACTION_KINDS)
    """The kinds of action space that it takes."""
    lacks: frozenset[str] = frozenset()
    """Common settings that mean nothing to it, and are refused."""
    policy_kind: str = "an actor-critic"
    """`--init-from` takes the runs of any algorithm with the same one."""
    is_judged_greedily: bool = False
    """Whether its noise serves only to explore, so that `--eval-every` leaves it out."""
    plays: bool = True
    """False if it learns from `demos` alone."""
    needs_stored_rewards: bool = False
    takes_images: bool = True
    check_env: Callable[["Config", "EnvSpec"], None] = lambda config, spec: None
    """Raises UsageError for an env that it cannot take with this config."""
    options: frozenset[str] = frozenset()
    """Those of `OptionSettings` that it can turn on."""
    bonus_is_in_parts: bool = False
    """Whether the bonus belongs to agents within its policy, as in a team."""

    def own_defaults(self, asked: "Config", has_images: bool) -> Mapping[str, Any]:
        """Those that make it what it is. They beat a preset, which was made for PPO."""
        return self.defaults


@dataclasses.dataclass(frozen=True, kw_only=True)
class OnPolicy(Algorithm):
    """An algorithm that `PpoOptimizer` runs, with an `UpdateRule` of its own."""

    rule: str
    """`module:Class` of that rule."""
    learner: str = "ppo_db.learners.on_policy.optimizer:PpoOptimizer"
    settings: type[Settings] = OnPolicySettings
    tolerates: frozenset[str] = ON_POLICY_NAMES  # Stored configs list them all, whatever their algorithm.
    check: Callable[["Config", int], None] = check_minibatches
    options: frozenset[str] = frozenset({"average_reward", "critic_tau", "td_weight", "look_ahead"})

    def rule_for(self, config: "Config") -> str:
        if config.squash:
            return "ppo_db.learners.on_policy.squashed:SquashedPpo"
        return self.rule if config.opponent is None else "ppo_db.learners.on_policy.opponent:PpoWithOpponent"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Composite(Algorithm):
    """An algorithm that is made of several PPO agents."""

    check: Callable[["Config", int], None] = check_minibatches
    lacks: frozenset[str] = frozenset(OptionSettings.model_fields)

    def own_defaults(self, asked: "Config", has_images: bool) -> Mapping[str, Any]:
        with_a_bonus = tuned.WITH_A_BONUS if asked.bonus != "none" else {}
        return {"two_streams": False, **with_a_bonus, **self.defaults}


@dataclasses.dataclass(frozen=True, kw_only=True)
class OffPolicy(Algorithm):
    """An algorithm that `ReplayOptimizer` runs, with a `ReplayRule` of its own."""

    rule: str
    """`module:Class` of that rule."""
    image_defaults: Mapping[str, Any]
    bonus_defaults: Mapping[str, Any] = dataclasses.field(default_factory=tuned.WITH_A_BONUS.copy)
    learner: str = "ppo_db.learners.off_policy.optimizer:ReplayOptimizer"
    check: Callable[["Config", int], None] = check_replay
    lacks: frozenset[str] = frozenset(
        {"gae_lambda", "use_news", "bootstrap_timeouts", "true_final_observations"}
        | {"two_streams", "ext_gamma", "norm_ext_rew", "hide_unweighted_reward"}
    )

    def own_defaults(self, asked: "Config", has_images: bool) -> Mapping[str, Any]:
        return {
            **tuned.COMMON,
            **(self.bonus_defaults if asked.bonus != "none" and not asked.demos else {}),
            **(tuned.WITH_IMAGES | dict(self.image_defaults) if has_images else self.vector_defaults),
            **(imitation_defaults.WITH_A_REPLAY if asked.demos else {}),
            **(tuned.RECURRENT_CONTROL if asked.recurrent else {}),
            **self.defaults,
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Offline(Algorithm):
    """An algorithm that an `OfflineLearner` runs."""

    plays: bool = False
    is_judged_greedily: bool = True
    lacks: frozenset[str] = imitation_defaults.SETTINGS_OF_PLAY

    def own_defaults(self, asked: "Config", has_images: bool) -> Mapping[str, Any]:
        return {**imitation_defaults.OFFLINE, "lr": 2.5e-4 if has_images else 1e-3, **self.defaults}
