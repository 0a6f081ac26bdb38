"""Reads the run folders that ppo-db writes, and those of the paper's original code, whose progress.csv is alike."""

import ast
import contextlib
from collections.abc import Collection
from typing import Any

from ppo_db.analysis.bonus_traits import traits_of
from ppo_db.analysis.reading.logged_run import (
    BEST_SCORE,
    Run,
    has_episodic_factor,
    with_cells,
    with_factor,
    with_learner,
)
from ppo_db.analysis.reading.progress import Progress, Wanted, is_wanted, read_progress
from ppo_db.analysis.text import counted, listed
from ppo_db.config.aids import STORED_START, aids_of
from ppo_db.config.algorithms.off_policy import OffPolicy
from ppo_db.config.algorithms.offline import Offline
from ppo_db.config.algorithms.on_policy import OnPolicy
from ppo_db.config.algorithms.table import ALGORITHMS
from ppo_db.config.protocols import Protocol
from ppo_db.config.run_config import Config
from ppo_db.config.sources import ORIGINAL_SPELLINGS
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder

_STALLED_SECONDS = 60
"""A job writes a heartbeat every second. The margin allows for clocks that differ and file systems that cache."""
_ORIGINAL_FRAMES_PER_STEP = 4
_COMMON_COLUMNS = ("epcount", "eprew", "eprew_recent", "total_secs", "tps")
_LOSS_COLUMNS = ("opt_pg", "opt_vf", "opt_ent")
_SEARCH_COLUMNS = (BEST_SCORE, "best_route_steps", "first_reward_step", "frames", "total_secs", "tps")


def read_own_run(run: Run, wanted: Wanted) -> None:
    config, about = run.folder.read_config(), run.folder.read_about()
    dataset = {"dataset": str(about["demos_fingerprint"])[:8]} if "demos_fingerprint" in about else {}
    run.set_settings(config.flat() | _parallelism(config, about.get("ranks", 1)) | dataset)
    algorithm = ALGORITHMS.get(config.algo)
    run.is_search = algorithm is not None and algorithm.searches
    if not run.method:
        has_more = has_episodic_factor(run.settings) or config.route or config.self_imitation
        is_bare = config.bonus == "none" and not has_more
        run.method = config.algo if is_bare else with_learner(with_factor(config.bonus, run.settings), config)
        run.method = with_cells(run.method, config)
    run.status = run.folder.read_status()  # The status comes first, so that a finished run has all its rows.
    run.progress = read_progress(run.folder.progress, wanted, run.folder.column_names)
    run.state = run.status.get("state") or run.state_by_length()
    if run.state in ("starting", "running") and run.seconds_since_heartbeat > _STALLED_SECONDS:
        run.state = "stalled"
    run.caveats = about.get("caveats", {})
    if config.bonus_settings.get("cb_game_rewards") and not config.ext_coeff and config.game_reward != "zero":
        run.caveats["reads game rewards"] = "Its bonus learns from game rewards, so the run is not reward-free."
    run.route = about.get("route", {})
    run.caveats |= aids_of(config)
    if config.start_from:
        del run.caveats[STORED_START]  # Its own mark says more.
        run.mark_start(str(about.get("start", config.start_from)))
    run.protocol = Protocol.of(run.settings).sentence() if config.env_kind == "atari" else ""
    run.notes += run.caveats.values()
    if not config.is_same_on_any_ranks:
        run.notes += _notes_on_rank_changes(run.folder, about)
    if isinstance(algorithm, Offline):
        run.notes.append("Its steps count the samples that it trained on, and its scores come from evaluations.")
    _note_missing_columns(run, expected_columns(config), wanted)


def _parallelism(config: Config, ranks: int) -> dict[str, Any]:
    """A search depends on its number of expeditions per round, and not on the ranks that play them."""
    algorithm = ALGORITHMS.get(config.algo)
    if algorithm and algorithm.searches:
        return {"ranks": None, "envs_per_process": None, "total_envs": config.envs_per_rank(ranks) * ranks}
    return {"ranks": ranks}


def read_original_run(run: Run, wanted: Wanted) -> None:
    run.set_settings({"bonus": "db"} | _original_settings(run.folder))
    run.method = "db (original)"
    with contextlib.suppress(TypeError, ValueError):  # Its settings are not checked.
        run.protocol = Protocol.of(run.settings | ({"noop_max": 0} if run.settings.get("sticky") else {})).sentence()
    table, names, notes = read_progress(run.folder.progress, None if wanted is None else {*wanted, "DB_rew"})
    added = {"frames": table["tcount"] * _ORIGINAL_FRAMES_PER_STEP}
    if "DB_rew" in table and run.settings.get("int_coeff") and not run.settings.get("ext_coeff"):
        added["bonus_mean"] = table["DB_rew"] / run.settings["int_coeff"]
    run.progress = Progress(table.assign(**added), [*names, *added], notes)
    run.state = run.state_by_length()
    run.notes.append("The paper's original code wrote this run. Its steps count only episodes that have ended.")
    if names:
        _note_missing_columns(run, [*_COMMON_COLUMNS, *_LOSS_COLUMNS, "opt_db"], wanted)


def expected_columns(config: Config) -> list[str]:
    """Lists the columns that training writes with these settings, and that a summary, a goal or an axis may need."""
    algorithm = ALGORITHMS.get(config.algo)
    expected = [*_COMMON_COLUMNS, "best_ext_ret", "first_reward_step", "frames"]
    if algorithm and algorithm.searches:
        expected = [*_SEARCH_COLUMNS]
    if isinstance(algorithm, OnPolicy) and algorithm.learns:
        expected += _LOSS_COLUMNS
        if config.bonus != "none":
            expected += ["bonus_mean", "opt_db", *traits_of(config.bonus).columns]
    if isinstance(algorithm, OffPolicy) and config.bonus != "none":
        expected.append("bonus_mean")
    if config.coverage_key:
        expected.append("coverage")
    if config.env_kind == "atari" and config.coverage_key == "position" and not config.wrapper:
        expected.append("rooms_seen")
    return expected


def _note_missing_columns(run: Run, expected: Collection[str], wanted: Wanted) -> None:
    """Without this note, a column that was renamed or deleted would only show as a blank."""
    missing = [name for name in expected if name not in run.progress.columns and is_wanted(name, wanted)]
    if run.progress.columns and missing:
        run.notes.append(
            f"progress.csv lacks {listed(missing, 8)}, which training writes, so some results are blank. "
            "If a column was renamed, restore its name."
        )


def _notes_on_rank_changes(folder: RunFolder, about: dict[str, Any]) -> list[str]:
    try:
        return [
            f"Resumed after {change['steps']:,} steps with {counted(change['after'], 'rank')} instead of "
            f"{change['before']}, so it differs from an unbroken run with either number of ranks."
            for change in about.get("rank_changes", ())
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"cannot read rank_changes in {folder.about}. Restore it from a copy of the run.") from error


def _original_settings(folder: RunFolder) -> dict[str, Any]:
    """Reads parameters.txt, which has a line `name: value` for each setting."""
    try:
        lines = folder.original_settings.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"cannot read {folder.original_settings} ({error}). Restore it from a copy.") from error
    settings: dict[str, Any] = {}
    for spelling, _, text in (line.partition(":") for line in lines if ":" in line):
        name = ORIGINAL_SPELLINGS.get(spelling, spelling)
        kind = Config.model_fields[name].annotation if name in Config.model_fields else None
        settings[name] = text.strip()
        with contextlib.suppress(ValueError, SyntaxError):
            value = settings[name] if kind is str else ast.literal_eval(settings[name])
            settings[name] = bool(value) if kind is bool else value
    if not ("env" in settings and all(isinstance(settings.get(name), int) for name in ("seed", "num_timesteps"))):
        raise UsageError(f"{folder.original_settings} lacks env, seed or num_timesteps. Restore it from a copy.")
    return settings
