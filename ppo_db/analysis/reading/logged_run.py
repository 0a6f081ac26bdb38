"""One run as the analysis sees it, whether ppo-db, the paper's original code or another library wrote it."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppo_db.analysis.reading.goals import Goal
from ppo_db.analysis.reading.progress import Progress, no_progress
from ppo_db.config.algorithms.on_policy import OnPolicy
from ppo_db.config.algorithms.table import ALGORITHMS
from ppo_db.config.run_config import Config
from ppo_db.config.variants import game_name, variant_name
from ppo_db.storage.folder import RunFolder

FINAL_SHARE = 0.1
"""A final score is measured over this last share of a run's steps."""
LENGTH_MARGIN = 0.1
"""Monitor files leave out unfinished episodes, so they give a run's length only to within about this share."""
FLOOR = "random"
"""The method name of random play, which is the baseline in tables and figures."""
FROM_STORED_STATE = "not whole games"
"""The mark of scores that count only the points after a stored state."""
BEST_SCORE = "best_score"
"""The column of the score of a search's best route. Nothing may mix it with a policy's score."""
SCORE_COLUMNS = ("epcount", "eprew", "eprew_recent", BEST_SCORE)


@dataclasses.dataclass(eq=False)
class Run:
    folder: RunFolder
    game: str = ""
    variant: str = ""
    method: str = ""
    seed: int | None = None
    is_search: bool = False
    state: str = "missing"
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    status: dict[str, Any] = dataclasses.field(default_factory=dict)
    progress: Progress = dataclasses.field(default_factory=no_progress)
    notes: list[str] = dataclasses.field(default_factory=list)
    caveats: dict[str, str] = dataclasses.field(default_factory=dict)  # From a mark in tables to its explanation.
    unusual_settings: dict[str, str] = dataclasses.field(default_factory=dict)  # Where its rivals' learners differ.
    protocol: str = ""  # The sentence that states the rules of its Atari game, if they are known.
    evaluation: dict[str, Any] | None = None  # If set, scores come from this result of `eval`. It is empty if missing.
    route: dict[str, Any] = dataclasses.field(default_factory=dict)  # What run.json says of the route that it learns
    goal: Goal | None = None
    study_methods: frozenset[str] = frozenset()  # Every method of its study, including those that were not read.
    peer_episodes: pd.DataFrame | None = None  # Only another library's run has these. Lengths are in agent steps.

    @property
    def name(self) -> str:
        return str(self.folder.path)

    @property
    def steps(self) -> int:
        return int(self.latest("tcount") or 0)

    @property
    def is_peer(self) -> bool:
        return self.peer_episodes is not None

    @property
    def is_random_play(self) -> bool:
        if not self.settings:
            return self.method == FLOOR
        algorithm = ALGORITHMS.get(self.settings.get("algo", ""))
        return algorithm is not None and algorithm.plays_at_random

    @property
    def cells(self) -> str:
        """The key of the env's info that steered this search in place of a bonus, if one did."""
        return self.settings.get("cells", "") if self.is_search else ""

    @property
    def seconds_since_heartbeat(self) -> float:
        return time.time() - self.status.get("heartbeat", 0)

    def set_settings(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.game = self.game or game_name(settings["env"])  # A study may have given the game a label.
        self.variant, self.seed = variant_name(settings), settings["seed"]

    def mark_start(self, address: str) -> None:
        """Makes the run's games a game of their own, so that no table or curve mixes them with whole ones."""
        self.game = f"{self.game} from {address}"
        self.caveats[FROM_STORED_STATE] = f"Its games began at {address}, and its scores count only the later points."

    def state_by_length(self) -> str:
        """Infers the state of a run that has no status file."""
        enough_episodes = 0 < self.settings.get("max_episodes", 0) <= (self.latest("epcount") or 0)
        return "finished" if self.steps >= self.settings["num_timesteps"] or enough_episodes else "unfinished"

    def column(self, name: str) -> np.ndarray:
        """Returns a value for each update, which is NaN where the run logged none."""
        table = self.progress.table
        return table[name].to_numpy() if name in table else np.full(len(table), np.nan)

    def values(self, name: str) -> np.ndarray:
        """Returns a column without its blanks."""
        column = self.column(name)
        return column[~np.isnan(column)]

    def latest(self, name: str) -> float | None:
        values = self.values(name)
        return float(values[-1]) if values.size else None

    def final_score(self) -> float | None:
        """Averages the episodes that ended in the last tenth of the steps so far, or all episodes of random play."""
        if self.is_search:
            return None
        if self.evaluation is not None:
            return self.evaluation.get("mean")
        if self.settings.get("route") and self.state == "finished" and not self.settings.get("max_episodes"):
            return self.latest("eprew_recent")  # Its last row holds the evaluation of the finished policy.
        ended = np.diff(np.fmax.accumulate(np.append(0, self.column("epcount"))))
        means = self.column("eprew_recent")
        late = self.column("tcount") > (0 if self.is_random_play else (1 - FINAL_SHARE) * self.steps)
        used = late & (ended > 0) & ~np.isnan(means)
        return float(np.average(means[used], weights=ended[used])) if used.any() else None

    def best_score(self) -> float | None:
        """Returns the score of a search's best route so far."""
        return self.latest(BEST_SCORE) if self.is_search else None


def differ_in_length(
    runs: Iterable[Run], steps_of: Callable[[Run], int] = lambda run: run.settings["num_timesteps"]
) -> bool:
    """Compares the steps and episodes that the runs were asked for, unless `steps_of` gives other steps."""
    runs = list(runs)
    if len({run.settings.get("max_episodes") or 0 for run in runs}) > 1:
        return True
    lengths = [(steps_of(run), LENGTH_MARGIN if run.is_peer else 0) for run in runs]
    at_least = max((steps * (1 - margin) for steps, margin in lengths), default=0)
    return any(steps * (1 + margin) < at_least for steps, margin in lengths)


def has_episodic_factor(settings: Mapping[str, Any]) -> bool:
    return settings.get("episodic", "none") != "none"


def with_factor(method: str, settings: Mapping[str, Any]) -> str:
    """Adds the episodic factor to a method that is named after its bonus: `rnd` becomes `rnd × e3b`."""
    if has_episodic_factor(settings) and method == settings["bonus"]:
        return f"{method} × {settings['episodic']}"
    return method


def with_learner(method: str, config: Config) -> str:
    """Adds an unusual learner to a method that is named after its bonus: `rnd` becomes `dqn+rnd` or `route+rnd`."""
    algorithm = ALGORITHMS.get(config.algo)
    is_usual = algorithm is None or (isinstance(algorithm, OnPolicy) and not (config.route or config.self_imitation))
    if is_usual or method.split(" × ")[0] != config.bonus:
        return method
    learner = "route" if config.route else f"{config.algo}+sil" if config.self_imitation else config.algo
    return learner if config.bonus == "none" else f"{learner}+{method}"


def with_cells(method: str, config: Config) -> str:
    """Adds its key to a search that is named after its algorithm, which would otherwise pass for the control."""
    cells = config.algo_settings.get("cells")
    return f"{method}, cells={cells}" if cells and method == config.algo else method
