"""The table of algorithms: what `--algo` can be. Rows name their code as text, so reading them needs no TensorFlow."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ppo_db.config import composite_settings as composite
from ppo_db.config import imitation_defaults, imitation_settings
from ppo_db.config import replay_defaults as tuned
from ppo_db.config import replay_settings as replay
from ppo_db.config.fields import Settings
from ppo_db.config.on_policy_settings import (
    A3cSettings,
    NaturalGradientSettings,
    OnPolicySettings,
    OptionSettings,
    PpoSettings,
)
from ppo_db.config.replay_sizes import check_replay
from ppo_db.config.sizes import check_minibatches
from ppo_db.errors import UsageError, suggest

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
            return f"{_RULES}.squashed:SquashedPpo"
        return self.rule if config.opponent is None else f"{_RULES}.opponent:PpoWithOpponent"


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


_RULES, _REPLAY_RULES = "ppo_db.learners.on_policy", "ppo_db.learners.off_policy"
_DQN = OffPolicy(
    rule=f"{_REPLAY_RULES}.q_learning:QLearning",
    policy="ppo_db.models.q_policy:QPolicy",
    policy_kind="Q values",
    settings=replay.DqnSettings,
    vector_defaults=tuned.Q_VECTORS,
    image_defaults=tuned.Q_IMAGES,
    actions=frozenset({"choice"}),
    is_judged_greedily=True,
)
_AL = replace(_DQN, rule=f"{_REPLAY_RULES}.advantage_learning:AdvantageLearning", settings=replay.ActionGapSettings)
_DDPG = OffPolicy(
    rule=f"{_REPLAY_RULES}.ddpg:Ddpg",
    policy="ppo_db.models.control_policies:DeterministicPolicy",
    policy_kind="a deterministic actor",
    settings=replay.DdpgSettings,
    vector_defaults=tuned.CONTROL_VECTORS,
    image_defaults=tuned.CONTROL_IMAGES,
    bonus_defaults=tuned.CONTROL_WITH_A_BONUS,
    actions=frozenset({"bounded"}),
    is_judged_greedily=True,
    recurrent=True,
)

_WITH_NATURAL_STEPS = frozenset({"average_reward", "critic_tau", "td_weight"})
_IPPO = Composite(
    learner="ppo_db.learners.composite.team:TeamOptimizer",
    policy="ppo_db.learners.composite.team_policy:TeamPolicy",
    policy_kind="a team's actor-critics",
    settings=composite.TeamSettings,
    defaults=composite.TEAM_DEFAULTS,
    check_env=composite.check_team,
    bonus_is_in_parts=True,
)

ALGORITHMS: dict[str, Algorithm] = {
    "ppo": OnPolicy(
        rule=f"{_RULES}.ppo:Ppo",
        policy="ppo_db.models.ppo_policy:make_ppo_policy",
        settings=PpoSettings,
        recurrent=True,
        options=frozenset(OptionSettings.model_fields),
    ),
    "vpg": OnPolicy(rule=f"{_RULES}.vpg:Vpg", vector_defaults={"lr": 3e-3, "nepochs": 5}),
    "a2c": OnPolicy(
        rule=f"{_RULES}.a2c:A2c",
        defaults={"nepochs": 1, "nminibatches": 1},
        vector_defaults={"nsteps_per_seg": 32, "nsegs_per_env": 1, "lr": 2e-3},
        one_step_per_rollout=True,
        recurrent=True,
    ),
    "a3c": OnPolicy(
        rule=f"{_RULES}.a3c:A3c",
        settings=A3cSettings,
        defaults={"nepochs": 1, "nminibatches": 1, "norm_adv": False, "gae_lambda": 1.0},
        vector_defaults={"nsteps_per_seg": 32, "nsegs_per_env": 1, "lr": 1e-3},
        one_step_per_rollout=True,
        recurrent=True,
    ),
    "npg": OnPolicy(
        options=_WITH_NATURAL_STEPS,
        rule=f"{_RULES}.npg:Npg",
        settings=NaturalGradientSettings,
        vector_defaults={"nsteps_per_seg": 256},
    ),
    "trpo": OnPolicy(
        options=_WITH_NATURAL_STEPS,
        rule=f"{_RULES}.trpo:Trpo",
        settings=NaturalGradientSettings,
        vector_defaults={"nsteps_per_seg": 256},
    ),
    "random": OnPolicy(
        rule=f"{_RULES}.uniform:NoUpdate", learns=False, options=frozenset(), check=lambda config, envs: None
    ),
    "ippo": _IPPO,
    "mappo": replace(_IPPO, policy="ppo_db.learners.composite.team_policy:CentralCriticPolicy"),
    "hierarchical-ppo": Composite(
        learner="ppo_db.learners.composite.hierarchy:HierarchyOptimizer",
        policy="ppo_db.learners.composite.hierarchy_policy:HierarchyPolicy",
        policy_kind="a manager and a worker",
        settings=composite.HierarchySettings,
        check_env=composite.check_hierarchy,
        takes_images=False,
    ),
    "dqn": _DQN,
    "double-dqn": replace(_DQN, defaults={"double": True}),
    "al": replace(_AL, vector_defaults=tuned.AL_VECTORS),
    "pal": replace(_AL, defaults={"persistent": True}),
    "c51": replace(
        _DQN,
        rule=f"{_REPLAY_RULES}.c51:CategoricalQLearning",
        policy="ppo_db.models.q_policy:CategoricalQPolicy",
        policy_kind="distributions of returns",
        settings=replay.C51Settings,
        vector_defaults=tuned.C51_VECTORS,
        image_defaults=tuned.C51_IMAGES,
    ),
    "nstep-q": replace(
        _DQN,
        rule=f"{_REPLAY_RULES}.nstep_q:NStepQLearning",
        settings=replay.NStepQSettings,
        vector_defaults=tuned.NSTEP_Q_VECTORS,
        image_defaults=tuned.NSTEP_Q_IMAGES,
    ),
    "sac": replace(
        _DDPG,
        rule=f"{_REPLAY_RULES}.sac:Sac",
        policy="ppo_db.models.control_policies:SquashedPolicy",
        policy_kind="a squashed Gaussian actor",
        settings=replay.SacSettings,
        recurrent=False,
    ),
    "ddpg": _DDPG,
    "td3": replace(_DDPG, defaults=tuned.TD3),
    "acer": OffPolicy(
        rule=f"{_REPLAY_RULES}.acer:make_acer",
        policy="ppo_db.models.policies:make_acer_policy",
        settings=replay.AcerSettings,
        vector_defaults=tuned.ACER_VECTORS,
        image_defaults=tuned.ACER_IMAGES,
        actions=frozenset({"choice", "bounded", "unbounded"}),
    ),
    "pcl": OffPolicy(
        rule=f"{_REPLAY_RULES}.pcl:Pcl",
        settings=replay.PclSettings,
        vector_defaults=tuned.PCL_VECTORS,
        image_defaults=tuned.PCL_IMAGES,
    ),
    "bc": Offline(
        learner="ppo_db.learners.offline.cloning:Cloning",
        settings=imitation_settings.OfflineSettings,
        lacks=imitation_defaults.SETTINGS_OF_PLAY | {"gamma", "gae_lambda"},
    ),
    "bail": Offline(
        learner="ppo_db.learners.offline.bail:Bail",
        settings=imitation_settings.BailSettings,
        lacks=imitation_defaults.SETTINGS_OF_PLAY | {"gae_lambda"},
        needs_stored_rewards=True,
    ),
    "magail": Offline(
        learner="ppo_db.learners.offline.magail:Magail",
        policy="ppo_db.models.simulator:make_policy_with_simulator",
        settings=imitation_settings.MagailSettings,
        defaults=imitation_defaults.MAGAIL,
        takes_images=False,
    ),
}


def find_algorithm(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise UsageError(f"unknown algo {name!r}. {suggest(name, ALGORITHMS)}")
    return ALGORITHMS[name]


def algorithms_with(setting: str) -> list[str]:
    """Those that take a setting which not all take."""
    if takers := [name for name, algorithm in ALGORITHMS.items() if setting in algorithm.options]:
        return takers
    owners = [name for name, algorithm in ALGORITHMS.items() if setting in algorithm.settings.model_fields]
    is_common = not owners and any(setting in algorithm.lacks for algorithm in ALGORITHMS.values())
    return [name for name in (ALGORITHMS if is_common else owners) if setting not in ALGORITHMS[name].lacks]
