"""Traces the graphs of a first update while the input scaling is still being measured. It only saves time."""

from ppo_db.agent import Agent
from ppo_db.bonuses.learned.base import LearnedReward
from ppo_db.config.names import is_plug_in
from ppo_db.learners.on_policy.rewards import Estimates
from ppo_db.learners.on_policy.targets import Targets
from ppo_db.learners.on_policy.update_rule import UpdateRule
from ppo_db_rollouts import Rollout


def trace_update(agent: Agent, rollout: Rollout, rule: UpdateRule) -> None:
    """It expects images to repeat, unless noise is added. Play that proves otherwise gets graphs of its own."""
    if not _is_predictable(agent):
        return
    trajectory = rollout.blank_trajectory()
    tensors = agent.steps_to_device(trajectory.steps())
    if agent.config.pixel_noise or agent.config.box_noise:
        tensors = tensors._replace(repeats=())
    if agent.bonus:
        agent.scorers["bonus"].trace(tensors)
    per_step = trajectory.game_rewards
    estimates = Estimates(per_step, trajectory.end_values, per_step, {})
    rule.trace(tensors._replace(targets=Targets.of(trajectory, estimates)))


def _is_predictable(agent: Agent) -> bool:
    """Whether the graphs' inputs are known before any play, and tracing them has no other effect."""
    config, engine = agent.config, agent.engine
    has_foreign_code = is_plug_in(config.bonus) or is_plug_in(config.network)
    adds_inputs = agent.remembers or isinstance(agent.bonus, LearnedReward)
    return config.algorithm.learns and not (has_foreign_code or adds_inputs or engine.eager or engine.direct_calls)
