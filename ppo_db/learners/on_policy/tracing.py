"""Traces the graphs of a first update while the input scaling is still being measured. No result depends on it."""

from ppo_db.agent import Agent
from ppo_db.bonuses.learned.base import LearnedReward
from ppo_db.config.plug_ins import is_plug_in
from ppo_db.learners.on_policy.rewards import Estimates
from ppo_db.learners.on_policy.targets import Targets
from ppo_db.learners.on_policy.update_rule import UpdateRule
from ppo_db_rollouts import Rollout


def trace_update(agent: Agent, rollout: Rollout, rule: UpdateRule) -> None:
    """Traces acting, scoring and training for a blank rollout, which has the shapes of a real one.

    Blank images repeat, as those of most games without noise do. Play that does not is traced again.
    """
    if not _can_trace_ahead(agent):
        return
    if rollout.actor is agent.actor:
        agent.act(rollout.envs.observations[rollout.envs.lumps[0]])
    trajectory = rollout.blank_trajectory()
    tensors = agent.steps_to_device(trajectory.steps())
    if agent.config.pixel_noise or agent.config.box_noise:
        tensors = tensors._replace(repeats=())
    if agent.bonus:
        agent.scorers["bonus"].trace(tensors)
    per_step = trajectory.game_rewards
    estimates = Estimates(per_step, trajectory.end_values, per_step, {})
    rule.trace(tensors._replace(targets=Targets.of(trajectory, estimates)))


def _can_trace_ahead(agent: Agent) -> bool:
    """Whether there are slow graphs to trace, whose inputs are known before any play, and whose code is ours."""
    config, engine = agent.config, agent.engine
    has_foreign_code = is_plug_in(config.bonus) or is_plug_in(config.network)
    bonus_leaves_notes = agent.remembers or isinstance(agent.bonus, LearnedReward)
    has_slow_graphs = config.algorithm.learns and not (engine.eager or engine.direct_calls)
    return has_slow_graphs and not (has_foreign_code or bonus_leaves_notes)
