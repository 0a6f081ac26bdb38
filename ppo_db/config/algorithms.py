"""The table of algorithms: what `--algo` can be. Rows name their code as text, so reading them needs no TensorFlow."""

from dataclasses import replace

from ppo_db.config import composite_settings as composite
from ppo_db.config import imitation_defaults, imitation_settings
from ppo_db.config import replay_defaults as tuned
from ppo_db.config import replay_settings as replay
from ppo_db.config.algorithm_kinds import Algorithm, Composite, Offline, OffPolicy, OnPolicy
from ppo_db.config.on_policy_settings import (
    A3cSettings,
    NaturalGradientSettings,
    OptionSettings,
    PpoSettings,
)
from ppo_db.errors import UsageError, suggest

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
