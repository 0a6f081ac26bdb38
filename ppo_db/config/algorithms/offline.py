"""The algorithms that learn from stored episodes alone: their settings and their rows."""

import dataclasses

from pydantic import Field

from ppo_db.config.algorithms.row import Algorithm
from ppo_db.config.fields import Count, Fraction, Positive, Settings, Weight
from ppo_db.config.schema import MeasuringSettings, RewardSettings, RolloutSettings


class OfflineSettings(Settings):
    """Algorithms bc, bail and magail, for which --num_timesteps counts the samples trained on"""

    batch_size: Count = Field(256, le=1_000_000)
    """The number of stored steps that each rank samples for a gradient step."""
    rounds_per_update: Count = Field(100, le=100_000)
    """The number of gradient steps in an update. For magail, the number of simulated rollouts that it trains on."""
    held_out: Fraction = Field(0.1, lt=1)
    """The share of the episodes that is kept for validation, rounded down."""


class BailSettings(OfflineSettings):
    """Algorithm bail"""

    kept_share: Fraction = Field(0.25, gt=0)
    """The share of the steps that is cloned. bail keeps those nearest to the upper envelope of the returns."""
    keep_good_episodes: bool = True
    """Also clone every step of an episode that mostly stays as near to the envelope as those steps do.
    The paper's method does not, and so may drop a whole phase of an expert's play."""
    envelope_weight: Positive = 1000.0
    """The paper's K: how many times more it costs the envelope to lie below a return than above it."""


class MagailSettings(OfflineSettings):
    """Algorithm magail"""

    horizon: Count = Field(10, le=100)
    """The number of steps that the policy takes in the learned simulator, from each stored state."""
    likelihood_weight: Weight = 1.0
    """The weight of the stored steps' log-likelihood under the policy and the simulator.
    With 0, only the discriminator trains them."""


_SETTINGS_OF_PLAY = frozenset(
    {*RolloutSettings.model_fields, *RewardSettings.model_fields, *MeasuringSettings.model_fields}
    - {"envs_per_process", "workers", "bonus", "gamma", "gae_lambda"}
) | {"scaling_steps", "max_episodes"}
"""These mean nothing to an algorithm that takes no env steps."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Offline(Algorithm):
    """An algorithm that an `OfflineLearner` runs."""

    plays: bool = False
    is_judged_greedily: bool = True
    lacks: frozenset[str] = _SETTINGS_OF_PLAY


ROWS = {
    "bc": Offline(
        learner="ppo_db.learners.offline.cloning:Cloning",
        settings=OfflineSettings,
        masks_actions=True,
        lacks=_SETTINGS_OF_PLAY | {"gamma", "gae_lambda"},
    ),
    "bail": Offline(
        learner="ppo_db.learners.offline.bail:Bail",
        settings=BailSettings,
        masks_actions=True,
        lacks=_SETTINGS_OF_PLAY | {"gae_lambda"},
        needs_stored_rewards=True,
    ),
    "magail": Offline(
        learner="ppo_db.learners.offline.magail:Magail",
        policy="ppo_db.models.simulator:make_policy_with_simulator",
        settings=MagailSettings,
        takes_images=False,
    ),
}
