"""The settings of teams and hierarchies, and what they need of an env."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator

from ppo_db.config.fields import Count, Fraction, Positive, Weight, Whole, as_numbers
from ppo_db.config.on_policy_settings import PpoSettings
from ppo_db.errors import UsageError

if TYPE_CHECKING:
    from ppo_db.config.schema import Config
    from ppo_db_envs.spec import EnvSpec  # Its package loads Gymnasium, which reading runs does without.

TEAM_DEFAULTS: dict[str, Any] = {"gamma": 0.95, "ent_coeff": 0.01, "num_timesteps": 300_000}


class TeamSettings(PpoSettings):
    """Algorithms ippo and mappo"""

    share_weights: bool = True
    """One network plays all agents, and is told which. Their spaces must then be equal."""


class HierarchySettings(PpoSettings):
    """Algorithm hierarchical-ppo"""

    position: Annotated[tuple[Whole, ...], BeforeValidator(as_numbers)] = ()
    """Which numbers of the observation are the position, such as 8,9. Unset: its achieved_goal."""
    subgoal_distance: Positive = 0.1
    """How far from the position a subgoal lies, along one axis."""
    subgoal_radius: Weight = 0.05
    """Within this distance, a subgoal is reached."""
    subgoal_steps: Count = 10
    """Steps after which the manager picks again anyway."""
    stay: bool = True
    """Let the manager also pick the position itself."""
    control_cost: Weight = 0.0
    """Weight of the squared action in the worker's cost."""
    worker_gamma: Fraction = 0.9
    """The worker's discount. --gamma is the manager's."""


def position_columns(config: "Config", spec: "EnvSpec") -> list[int]:
    """Where the position lies in the observation that the networks take."""
    (width,), start = spec.observation.shape, 0
    if given := list(config.algo_settings["position"]):
        if max(given) >= width or len(set(given)) < len(given):
            raise UsageError(f"position cannot be {given}. Give different numbers from 0 to {width - 1}.")
        return given
    for part in spec.observation.parts:
        if part.path == ("achieved_goal",):
            return list(range(start, start + part.width))
        start += part.width
    raise UsageError(
        f"{config.algo} sets subgoals for a position, and {config.env} has no achieved_goal. "
        "Say which numbers of its observation are one, such as --position 8,9 on Reacher-v5."
    )


def check_hierarchy(config: "Config", spec: "EnvSpec") -> None:
    settings = config.algo_settings
    _check_plain_streams(config)
    position_columns(config, spec)
    if settings["subgoal_radius"] >= settings["subgoal_distance"]:
        raise UsageError("every subgoal would be reached at once. Give a --subgoal_radius below --subgoal_distance.")
    if settings["subgoal_steps"] > config.rollout_steps:
        raise UsageError("a rollout must be long enough for one subgoal. Raise --nsteps_per_seg to --subgoal_steps.")


def check_team(config: "Config", spec: "EnvSpec") -> None:
    _check_plain_streams(config)
    if not spec.members:
        raise UsageError(
            f"{config.algo} trains a team, but {config.env} has one agent. Use --algo ppo, or give a PettingZoo "
            "parallel env as module:function, such as mpe2.simple_spread_v4:parallel_env."
        )
    first = spec.members[0]
    for other in spec.members if config.algo_settings["share_weights"] else ():
        if other[1:] != first[1:]:
            raise UsageError(
                f"{first.name} and {other.name} have different spaces, so they cannot share their weights. "
                "Give --share_weights 0."
            )


def _check_plain_streams(config: "Config") -> None:
    if config.two_streams or not config.use_news:
        raise UsageError(
            f"{config.algo} learns one reward that ends with each episode. Leave --two_streams and --use_news out."
        )
