"""What happened in a run's Atari games: what it found first and when, and what its bonus paid for dying."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ppo_db.analysis.reading.logged_run import FINAL_SHARE, Run
from ppo_db.analysis.reading.methods import grouped
from ppo_db.storage.kept_episodes import KeptEpisode
from ppo_db_rollouts.episodes import FIRST_REWARD, RECORD

DEATH_COLUMNS = ("bonus_at_deaths", "bonus_elsewhere")
_RECORDS_SHOWN = 8


class Event(NamedTuple):
    """A discovery, with the step of the kept episode that shows it."""

    run_step: int
    text: str
    episode: int
    step: int


class PayForDying(NamedTuple):
    run: Run  # One of the method's seeds
    at_deaths: float
    elsewhere: float


def timeline(episodes: Sequence[KeptEpisode], *, of_search: bool = False) -> list[Event]:
    """Lists the first reward, new rooms and the highest records. The first room and the first score are no news.

    A search keeps no record of its first score, unless that is 0 and still the best.
    """
    rewards: list[Event] = []
    rooms: list[Event] = []
    records: list[Event] = []
    for episode in episodes:
        for name, run_step, step in episode.milestones:
            score = episode.tape.score
            if of_search and name == RECORD and score <= 0 and not episode.has_ended:
                continue
            record = f"route to a score of {score:,g}" if of_search else f"record score {score:,g}"
            text = record if name == RECORD else name.replace("-", " ")
            kind = records if name == RECORD else rewards if name == FIRST_REWARD else rooms
            kind.append(Event(run_step, text, episode.number, step))
    return sorted([*rewards, *sorted(rooms)[1:], *sorted(records)[0 if of_search else 1 :][-_RECORDS_SHOWN:]])


def pay_for_dying(runs: Sequence[Run]) -> list[PayForDying]:
    """Averages each column over the last tenth of the updates that logged it, and then over a method's seeds."""

    def late_mean(run: Run, column: str) -> float:
        values = run.values(column)
        return float(values[-math.ceil(FINAL_SHARE * len(values)) :].mean())

    measured = (run for run in runs if all(run.values(column).size for column in DEATH_COLUMNS))
    return [
        PayForDying(seeds[0], *(fmean(late_mean(run, column) for run in seeds) for column in DEATH_COLUMNS))
        for seeds in grouped(measured, lambda run: (run.game, run.variant, run.method)).values()
    ]
