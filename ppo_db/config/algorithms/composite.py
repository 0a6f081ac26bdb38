"""The algorithms that are made of several PPO agents, teams and hierarchies: their settings and their rows."""

import dataclasses
from typing import TYPE_CHECKING

from ppo_db.config.algorithms.on_policy import OptionSettings, PpoSettings, check_minibatches
from ppo_db.config.algorithms.row import Algorithm
from ppo_db.config.fields import Count, Fraction, Indices, Positive, Weight
from ppo_db.config.schema import CommonSettings
from ppo_db.errors import UsageError

if TYPE_CHECKING:
    from ppo_db_envs.spec import EnvSpec  # Its package loads Gymnasium, which reading runs does without.


class TeamSettings(PpoSettings):
    """Algorithms ippo and mappo"""

    share_weights: bool = True
    """Let one network play all the agents, with the agent's number as an input. They must have equal spaces."""


class HierarchySettings(PpoSettings):
    """Algorithm hierarchical-ppo, in which a manager sets subgoals and a worker moves to them"""

    position: Indices = ()
    """The indices of the observation that hold the position, such as 0,1. If there are none, its achieved_goal."""
    subgoal_distance: Positive = 0.1
    """How far from the current position a subgoal lies, along one axis."""
    subgoal_radius: Weight = 0.05
    """A subgoal counts as reached within this distance."""
    subgoal_steps: Count = 10
    """The manager sets a new subgoal after this many steps, even if the last one was not reached."""
    stay: bool = True
    """Let the manager also choose the current position as the subgoal."""
    control_cost: Weight = 0.0
    """The weight of the squared action in the worker's cost."""
    worker_gamma: Fraction = 0.9
    """The worker's discount factor. The manager's is --gamma."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Composite(Algorithm):
    """An algorithm that is made of several PPO agents."""

    lacks: frozenset[str] = frozenset(OptionSettings.model_fields)

    def check_sizes(self, run: CommonSettings, own: PpoSettings, envs: int) -> None:
        check_minibatches(run, own, envs)

    def check_env(self, run: CommonSettings, spec: "EnvSpec") -> None:
        if run.two_streams or not run.use_news:
            raise UsageError(
                f"{run.algo} learns one reward that ends with each episode. Leave --two_streams and --use_news out."
            )


class Team(Composite):
    def check_env(self, run: CommonSettings, spec: "EnvSpec") -> None:
        super().check_env(run, spec)
        if not spec.members:
            raise UsageError(
                f"{run.algo} trains a team, but {run.env} has one agent. Use --algo ppo, or give a PettingZoo "
                "parallel env as module:function, such as mpe2.simple_spread_v4:parallel_env."
            )
        first = spec.members[0]
        for other in spec.members if run.algo_settings["share_weights"] else ():
            if (other.observation, other.action) != (first.observation, first.action):
                raise UsageError(
                    f"{first.name} and {other.name} have different spaces, so they cannot share their weights. "
                    "Give --share_weights 0."
                )


class Hierarchy(Composite):
    def check_env(self, run: CommonSettings, spec: "EnvSpec") -> None:
        super().check_env(run, spec)
        position_columns(run, spec)
        if run.algo_settings["subgoal_radius"] >= run.algo_settings["subgoal_distance"]:
            raise UsageError(
                "every subgoal would be reached at once. Give a --subgoal_radius below --subgoal_distance."
            )
        if run.algo_settings["subgoal_steps"] > run.rollout_steps:
            raise UsageError(
                "a rollout must be long enough for one subgoal. Raise --nsteps_per_seg to --subgoal_steps."
            )


def position_columns(run: CommonSettings, spec: "EnvSpec") -> list[int]:
    """The indices of a hierarchy's position in the flattened observation that the networks take."""
    (width,), start = spec.observation.shape, 0
    if given := list(run.algo_settings["position"]):
        if max(given) >= width or len(set(given)) < len(given):
            raise UsageError(f"position cannot be {given}. Give different numbers from 0 to {width - 1}.")
        return given
    for part in spec.observation.parts:
        if part.path == ("achieved_goal",):
            return list(range(start, start + part.width))
        start += part.width
    raise UsageError(
        f"{run.algo} sets subgoals for a position, and {run.env} has no achieved_goal. "
        "Say which numbers of its observation are one, such as --position 0,1."
    )


_IPPO = Team(
    learner="ppo_db.learners.composite.team:TeamOptimizer",
    policy="ppo_db.learners.composite.team_policy:TeamPolicy",
    policy_kind="a team's actor-critics",
    settings=TeamSettings,
    masks_actions=True,
    bonus_is_in_parts=True,
)
ROWS = {
    "ippo": _IPPO,
    "mappo": dataclasses.replace(_IPPO, policy="ppo_db.learners.composite.team_policy:CentralCriticPolicy"),
    "hierarchical-ppo": Hierarchy(
        learner="ppo_db.learners.composite.hierarchy:HierarchyOptimizer",
        policy="ppo_db.learners.composite.hierarchy_policy:HierarchyPolicy",
        policy_kind="a manager and a worker",
        settings=HierarchySettings,
        takes_images=False,
    ),
}
