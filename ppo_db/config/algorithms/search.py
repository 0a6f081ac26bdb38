"""The search that `ppo-db explore` runs: its settings and its row."""

import dataclasses
from typing import TYPE_CHECKING

from pydantic import Field

from ppo_db.config.algorithms.row import Algorithm
from ppo_db.config.bonuses.table import is_learned_reward
from ppo_db.config.fields import Count, Fraction, Settings, Whole, Widths
from ppo_db.config.schema import CommonSettings, DemonstrationSettings, PolicySettings, RewardSettings
from ppo_db.errors import UsageError, divisors_near

if TYPE_CHECKING:
    from ppo_db_envs.spec import EnvSpec


class SearchSettings(Settings):
    """Search"""

    cells: str = ""
    """Keep one state for each value of this key of the env's info, such as position, instead of asking a bonus.
    That is privileged knowledge, so results say that they used it."""
    cell_size: Widths = ()
    """Round the value of --cells down to multiples of this: one number, or one for each element, as in 8,8,1."""
    archive_size: Count = Field(10_000, ge=100, le=10_000_000)
    """The most states that the search keeps. Beyond that, it drops the least promising."""
    moves_per_expedition: Count = Field(12, le=1000)
    """The number of random moves that are played from a saved state. A move holds one action for several steps."""
    shortest_move: Count = Field(2, le=1000)
    """The fewest steps of a move."""
    longest_move: Count = Field(8, le=1000)
    """The most steps of a move."""
    steps_to_prove: Whole = 8
    """Save a state only if the player is still alive this many steps later, so that the search does not save falls."""
    shortening_share: Fraction = Field(0.2, lt=1)
    """The largest share of the steps that is spent on shortening the routes to record scores."""
    update_steps: Count = 5000
    """The number of steps between two rows of progress.csv."""
    batch_size: Count = Field(64, le=4096)
    """The number of states that the bonus scores, and then trains on, at once."""
    nepochs: Count = 1
    """The number of passes that the bonus's training makes over each batch."""
    nminibatches: Count = 2
    """The number of minibatches in each pass."""


_SETTINGS_OF_A_POLICY = frozenset(
    {*PolicySettings.model_fields, *RewardSettings.model_fields, *DemonstrationSettings.model_fields}
    - {"bonus", "bonus_network", "episodic", "episodic_settings", "input_scaling", "scaling_steps", "action_mask"}
    - {"find_images", "pad_images", "scale_actions"}
) | {
    *("nsteps_per_seg", "nsegs_per_env", "nlumps", "max_episodes", "eval_every", "eval_episodes"),
    *("end_on_life_loss", "info_keys", "save_rollouts", "max_grad_norm", "anneal_steps"),
}
"""These mean nothing to a search, which has no policy and plays no episodes."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Searching(Algorithm):
    learner: str = "ppo_db.learners.search.searcher:Searcher"
    policy: str = "ppo_db.models.policy:no_policy"
    policy_kind: str = "a search, which has no policy"
    settings: type[Settings] = SearchSettings
    lacks: frozenset[str] = _SETTINGS_OF_A_POLICY
    learns: bool = False
    searches: bool = True

    def check_sizes(self, run: CommonSettings, own: SearchSettings, envs: int) -> None:
        if own.shortest_move > own.longest_move:
            raise UsageError(f"shortest_move {own.shortest_move} exceeds longest_move {own.longest_move}. Change one.")
        if own.steps_to_prove > (own.moves_per_expedition - 1) * own.longest_move:
            raise UsageError(
                f"no expedition lasts for steps_to_prove {own.steps_to_prove} after a move, so no state would be "
                "saved. Lower --steps_to_prove, or raise --moves_per_expedition."
            )
        if own.batch_size % own.nminibatches:
            raise UsageError(
                f"nminibatches {own.nminibatches} does not divide batch_size {own.batch_size}. "
                f"Use --nminibatches {divisors_near(own.batch_size, own.nminibatches)}."
            )

    def check_env(self, run: CommonSettings, spec: "EnvSpec") -> None:
        cells = run.algo_settings["cells"]
        if cells and run.bonus != "none":
            raise UsageError(f"--cells steers the search in place of a bonus, such as {run.bonus}. Give only one.")
        if run.algo_settings["cell_size"] and not cells:
            raise UsageError("cell_size rounds the value of --cells. Give --cells KEY, or leave it out.")
        if is_learned_reward(run.bonus):
            raise UsageError(f"{run.bonus} pays for imitating, not for novelty. Give another --bonus, such as rnd.")
        if run.bonus == "cb" and run.bonus_settings["cb_game_rewards"]:
            raise UsageError(
                "cb learns from returns, which a search lacks. Give --cb_game_rewards 0, or another bonus."
            )
        if run.input_scaling == "running":
            raise UsageError("a search compares old states with new ones, in one scale. Give --input_scaling fixed.")


ROWS = {"explore": Searching()}
