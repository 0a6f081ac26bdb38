"""Tells which columns a run's progress.csv should have, so that a renamed or deleted one is not just a blank."""

from collections.abc import Collection

from ppo_db.analysis.reading.progress import is_wanted
from ppo_db.analysis.text import listed
from ppo_db.config.algorithms.off_policy import OffPolicy
from ppo_db.config.algorithms.on_policy import OnPolicy
from ppo_db.config.algorithms.table import ALGORITHMS
from ppo_db.config.run_config import Config

OF_THE_ORIGINAL = ("epcount", "eprew", "eprew_recent", "total_secs", "tps", "opt_pg", "opt_vf", "opt_ent", "opt_db")
_OF_EVERY_RUN = ("epcount", "eprew", "eprew_recent", "best_ext_ret", "first_reward_step", "frames", "total_secs", "tps")


def expected_columns(config: Config) -> list[str]:
    """Those that training writes for these settings, and that a summary, a goal or an axis may read."""
    algorithm = ALGORITHMS.get(config.algo)
    learns_on_policy = isinstance(algorithm, OnPolicy) and algorithm.learns
    expected = list(_OF_EVERY_RUN)
    if learns_on_policy:
        expected += ["opt_pg", "opt_vf", "opt_ent"]
    if learns_on_policy and config.bonus != "none":
        expected += ["bonus_mean", "opt_db"]
    if learns_on_policy and config.bonus == "db":
        expected += ["opt_feat_var", "DB_KLLoss"]
    if isinstance(algorithm, OffPolicy) and config.bonus != "none":
        expected.append("bonus_mean")
    if config.coverage_key:
        expected.append("coverage")
    if config.env_kind == "atari" and config.env.startswith("MontezumaRevenge"):
        expected.append("rooms_seen")
    return expected


def notes_on_lacking(expected: Collection[str], present: Collection[str], wanted: Collection[str] | None) -> list[str]:
    """A note if the file lacks any of the expected columns that the command reads."""
    lacking = [name for name in expected if name not in present and (wanted is None or is_wanted(name, wanted))]
    if not present or not lacking:
        return []
    return [
        f"progress.csv lacks {listed(lacking, 8)}, which training writes, so figures are blank. "
        "If a column was renamed, restore its name."
    ]
