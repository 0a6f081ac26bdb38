"""The columns of progress.csv that ppo-db writes itself. docs/columns.md says what each one means."""

import re

_OWN_COLUMNS = re.compile(
    r"""
      n_updates | tcount | frames | tps | ups | total_secs | secs_.* | rank
    | ep(count|rew|len|rew_recent|rew_of_.*) | (recent_)?best_ext_ret | first_reward_step
    | coverage | info_.* | visited_rooms | pos_count | rooms_seen
    | bonus_(mean|std|p\d\d|grad_norm|expert|at_deaths|elsewhere) | DB_rew(_norm)? | reward_scale | average_reward
    | ((adv|ret|vpred)(mean|std) | ev)(_bonus|_game)?
    | opt_.* | policy_(grad_norm|step_.*) | feature_(means|square) | gradient_steps | lr
    | best_(score|route_steps) | archive_(states|tiers) | shortening_steps
    | route_learned | leg_\d+_(learned|passed)
    | subgoals_reached | replay_steps | epsilon
    """,
    re.VERBOSE,
)


def column_for(owner: str, name: str) -> str:
    """The column for a number that a bonus or a callback logs: `name`, or `owner.name` if ppo-db uses that name."""
    return f"{owner}.{name}" if _OWN_COLUMNS.fullmatch(name) else name
