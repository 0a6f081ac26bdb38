"""One run as the analysis sees it, whether ppo-db, the original or another library wrote it."""

import ast
import contextlib
import dataclasses
import json
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from ppo_db.analysis.reading.discovery import Found, holds_monitors, is_original
from ppo_db.analysis.reading.expected_columns import OF_THE_ORIGINAL, expected_columns, notes_on_lacking
from ppo_db.analysis.reading.goals import Goal
from ppo_db.analysis.reading.peer_runs import LENGTH_MARGIN, read_peer_run
from ppo_db.analysis.reading.progress import Progress, no_progress, read_progress
from ppo_db.analysis.text import counted
from ppo_db.config.algorithms.composite import Composite
from ppo_db.config.algorithms.off_policy import OffPolicy
from ppo_db.config.algorithms.offline import Offline
from ppo_db.config.algorithms.table import ALGORITHMS
from ppo_db.config.run_config import Config
from ppo_db.config.sources import ORIGINAL_SPELLINGS
from ppo_db.config.variants import game_name, variant_name
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder

STALLED_SECONDS = 60
"""A job beats every second. The margin is for clocks that differ and file systems that cache."""
FINAL_SHARE = 0.1
FLOOR = "random"
SCORE_COLUMNS = ("epcount", "eprew", "eprew_recent")

_ORIGINAL_FRAMES_PER_STEP = 4
_OFFLINE_NOTE = "Its steps are the samples that it trained on, and its scores are those of evaluations."
_ORIGINAL_NOTE = "The original wrote this run. Its steps count only episodes that have ended."


@dataclasses.dataclass(eq=False)
class Run:
    folder: RunFolder
    game: str = ""
    variant: str = ""
    method: str = ""
    seed: int | None = None
    state: str = "missing"
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    status: dict[str, Any] = dataclasses.field(default_factory=dict)
    progress: Progress = dataclasses.field(default_factory=no_progress)
    notes: list[str] = dataclasses.field(default_factory=list)
    caveats: dict[str, str] = dataclasses.field(default_factory=dict)  # Explanations, by the mark that tables show.
    goal: Goal | None = None
    study_methods: frozenset[str] = frozenset()  # All that its study has, whether they are read or not.
    is_peer: bool = False  # Known only from another library's monitor files.

    @property
    def name(self) -> str:
        return str(self.folder.path)

    @property
    def steps(self) -> int:
        return int(self.latest("tcount") or 0)

    @property
    def target_steps(self) -> int:
        return self.settings["num_timesteps"]

    @property
    def is_floor(self) -> bool:
        if not self.settings:
            return self.method == FLOOR
        algorithm = ALGORITHMS.get(self.settings.get("algo", ""))
        return algorithm is not None and not algorithm.learns

    @property
    def silent_seconds(self) -> float:
        return time.time() - self.status.get("heartbeat", 0)

    def column(self, name: str) -> np.ndarray:
        """The column's values, or all NaN if the run lacks it."""
        table = self.progress.table
        return table[name].to_numpy() if name in table else np.full(len(table), np.nan)

    def values(self, name: str) -> np.ndarray:
        column = self.column(name)
        return column[~np.isnan(column)]

    def latest(self, name: str) -> float | None:
        values = self.values(name)
        return float(values[-1]) if values.size else None

    def final_score(self) -> float | None:
        """The mean of the episodes that ended in the last tenth of the steps so far; for random play, of all."""
        ended = np.diff(np.fmax.accumulate(np.append(0, self.column("epcount"))))
        means = self.column("eprew_recent")
        late = self.column("tcount") > (0 if self.is_floor else (1 - FINAL_SHARE) * self.steps)
        counts = late & (ended > 0) & ~np.isnan(means)
        return float(np.average(means[counts], weights=ended[counts])) if counts.any() else None


def differ_in_length(runs: Iterable[Run], steps_of: Callable[[Run], int] = lambda run: run.target_steps) -> bool:
    """By their target, unless `steps_of` says otherwise. A peer's length is known only roughly."""
    lengths = [(steps_of(run), LENGTH_MARGIN if run.is_peer else 0) for run in runs]
    at_least = max((steps * (1 - margin) for steps, margin in lengths), default=0)
    return any(steps * (1 + margin) < at_least for steps, margin in lengths)


def repeats_a_seed(runs: Iterable[Run]) -> bool:
    seeds = [run.seed for run in runs if run.seed is not None]
    return len(set(seeds)) < len(seeds)


def episodic_factor(settings: Mapping[str, Any]) -> str:
    """Empty if none multiplies the bonus."""
    factor = settings.get("episodic", "none")
    return "" if factor == "none" else factor


def with_factor(method: str, settings: Mapping[str, Any]) -> str:
    """`rnd × e3b`, if the method is named after a bonus that an episodic factor multiplies."""
    factor = episodic_factor(settings)
    return f"{method} × {factor}" if factor and method == settings["bonus"] else method


def with_learner(method: str, config: Config) -> str:
    """`dqn+rnd`, `dqn` or `bc`, if the method is named after its bonus and another learner than PPO's ran it."""
    if not (
        isinstance(ALGORITHMS.get(config.algo), OffPolicy | Offline | Composite)
        and method.split(" × ")[0] == config.bonus
    ):
        return method
    return config.algo if config.bonus == "none" else f"{config.algo}+{method}"


def read_run(found: Found, columns: Collection[str] | None) -> Run:
    """A run whose files cannot be read has the state `unreadable`, and the cause as its note."""
    folder, planned, goal, study_methods = found
    run = Run(folder, planned.game, planned.variant, planned.method, planned.seed) if planned else Run(folder)
    run.goal, run.study_methods = goal, study_methods
    if goal and columns is not None:
        columns = {*columns, goal.column}
    try:
        if folder.holds_run():
            _read_ours(run, columns)
        elif is_original(folder):
            _read_original(run, columns)
        elif holds_monitors(folder):
            _read_peer(run)
        else:
            return run
    except UsageError as error:
        run.state, run.notes = "unreadable", [str(error)]
        return run
    run.notes += run.progress.notes
    if run.progress.table.empty:
        run.notes.append("It has logged no update yet.")
    return run


def read_status(folder: RunFolder) -> dict[str, Any]:
    """Empty if there is none, as in a partial copy."""
    try:
        status = json.loads(folder.status.read_bytes())
        return status | {"state": str(status["state"]), "heartbeat": float(status["heartbeat"])}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _read_ours(run: Run, columns: Collection[str] | None) -> None:
    config = run.folder.read_config()
    about = run.folder.read_about()
    _identify(run, config.flat() | {"ranks": about.get("ranks", 1)})
    has_bonus = config.bonus != "none" or episodic_factor(run.settings)
    of_bonus = with_learner(with_factor(config.bonus, run.settings), config)
    run.method = run.method or (of_bonus if has_bonus else config.algo)
    run.status = read_status(run.folder)  # First, so that a finished run has all its rows.
    run.progress = read_progress(run.folder.progress, columns, run.folder.column_names)
    run.caveats = about.get("caveats", {})
    run.notes += [*run.caveats.values(), *_rank_changes(run.folder, about)]
    run.notes += [_OFFLINE_NOTE] * isinstance(ALGORITHMS.get(config.algo), Offline)
    run.notes += notes_on_lacking(expected_columns(config), run.progress.columns, columns)
    run.state = run.status.get("state") or _state_by_length(run)
    if run.state in ("starting", "running") and run.silent_seconds > STALLED_SECONDS:
        run.state = "stalled"


def _rank_changes(folder: RunFolder, about: dict[str, Any]) -> list[str]:
    try:
        return [
            f"Resumed after {change['steps']:,} steps with {counted(change['after'], 'rank')} instead of "
            f"{change['before']}, so it is not the run that either count would give."
            for change in about.get("rank_changes", ())
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"cannot read rank_changes in {folder.about}. Restore it from a copy of the run.") from error


def _read_original(run: Run, columns: Collection[str] | None) -> None:
    _identify(run, {"bonus": "db"} | _original_settings(run.folder))
    run.method = "db (original)"
    table, names, notes = read_progress(run.folder.progress, None if columns is None else {*columns, "DB_rew"})
    added = {"frames": table["tcount"] * _ORIGINAL_FRAMES_PER_STEP}
    if "DB_rew" in table and run.settings.get("int_coeff") and not run.settings.get("ext_coeff"):
        added["bonus_mean"] = table["DB_rew"] / run.settings["int_coeff"]
    run.progress = Progress(table.assign(**added), [*names, *added], notes)
    run.state, run.notes = _state_by_length(run), [_ORIGINAL_NOTE, *notes_on_lacking(OF_THE_ORIGINAL, names, columns)]


def _read_peer(run: Run) -> None:
    folder = run.folder
    if folder.status.exists() and (folder.config.exists() or folder.about.exists()):  # It is a damaged run of ours.
        lost = folder.about if folder.config.exists() else folder.config
        raise UsageError(f"{folder.path} lacks {lost.name}. Restore it from a copy of the run.")
    peer = read_peer_run(folder.path)
    _identify(run, peer.settings)
    run.method, run.notes, run.is_peer = peer.method, peer.notes, True
    run.progress = Progress(peer.progress, list(peer.progress), [])
    run.state = "finished" if peer.is_finished else "unfinished"


def _original_settings(folder: RunFolder) -> dict[str, Any]:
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


def _identify(run: Run, settings: dict[str, Any]) -> None:
    run.settings = settings
    run.game = run.game or game_name(settings["env"])  # A study may have given it a label.
    run.variant, run.seed = variant_name(settings), settings["seed"]


def _state_by_length(run: Run) -> str:
    enough_episodes = 0 < run.settings.get("max_episodes", 0) <= (run.latest("epcount") or 0)
    return "finished" if run.steps >= run.settings["num_timesteps"] or enough_episodes else "unfinished"
