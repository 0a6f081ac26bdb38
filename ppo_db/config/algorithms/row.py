"""What the rest of ppo-db needs to know about an algorithm, so that no module has to test an algorithm's name."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ppo_db.config.fields import Settings
from ppo_db.config.schema import CommonSettings

if TYPE_CHECKING:
    from ppo_db_envs.spec import EnvSpec  # Its package loads Gymnasium, which reading runs does without.

ACTION_KINDS = {
    "choice": "one discrete choice",
    "choices": "several discrete choices at once",
    "bounded": "continuous actions with bounds",
    "unbounded": "continuous actions without bounds",
}
"""How messages describe each `ActionSpec.kind`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Algorithm:
    """One row of the table of algorithms. It names code as text, so that reading it needs no TensorFlow."""

    learner: str
    """Its `Learner`, as `module:Class`."""
    policy: str = "ppo_db.models.policies:make_actor_critic"
    """The function that makes its `Policy` from a config, an env's spec and layers, as `module:function`."""
    policy_kind: str = "an actor-critic"
    """What its policy is. `--init-from` accepts a run of any algorithm with the same kind of policy."""
    settings: type[Settings] = Settings
    """The class of its own settings. It refuses those of other algorithms."""
    defining: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The values that set it apart from a related algorithm, as `double` sets double-dqn apart from dqn."""
    tolerates: frozenset[str] = frozenset()
    """Settings of other algorithms that it accepts and ignores."""
    lacks: frozenset[str] = frozenset()
    """Common settings that mean nothing to it, and that it refuses."""
    options: frozenset[str] = frozenset()
    """The fields of `OptionSettings` that it supports."""
    actions: frozenset[str] = frozenset(ACTION_KINDS)
    """The kinds of action space that it supports."""
    takes_images: bool = True
    masks_actions: bool = False
    """Whether it keeps to the actions that an env's action mask allows."""
    recurrent: bool = False
    """Whether it can train a recurrent policy."""
    learns: bool = True
    """False if it trains no policy: for random play, and for a search."""
    searches: bool = False
    """Whether it returns to saved states. Its score is then that of its best route, and not a policy's."""
    plays: bool = True
    """False if it learns from stored episodes alone, and takes no env steps."""
    needs_stored_rewards: bool = False
    is_judged_greedily: bool = False
    """Whether `--eval-every` turns its action noise off, since that noise serves only to explore."""
    one_step_per_rollout: bool = False
    """Whether its update is sound only for a single gradient step on each rollout."""
    bonus_is_in_parts: bool = False
    """Whether each agent inside its policy has a bonus of its own, as the agents of a team do."""

    @property
    def plays_at_random(self) -> bool:
        """Whether it is the baseline that reports compare with."""
        return not (self.learns or self.searches)

    def check_sizes(self, run: CommonSettings, own: Any, envs: int) -> None:
        """Raises UsageError if the run's sizes, with `envs` envs per rank, do not suit it. `own` are its settings."""

    def check_env(self, run: CommonSettings, spec: "EnvSpec") -> None:
        """Raises UsageError if it cannot learn this env with these settings."""
