"""The Atari games that a run keeps in episodes/, with one small file for each."""

import contextlib
import dataclasses
from pathlib import Path
from typing import NamedTuple, Self

from ppo_db.errors import UsageError, suggest
from ppo_db.storage.archive import DamagedArchive, read_archive, write_archive
from ppo_db.storage.folder import RunFolder
from ppo_db_envs.atari.tapes import Tape
from ppo_db_rollouts.episodes import RECORD

BEST = "best"


class Milestone(NamedTuple):
    """Something that a game did first in its run."""

    name: str  # `record`, `first-reward`, or `room-N`
    run_step: int  # The run's count of steps at that moment
    step: int  # The game's own count of steps


@dataclasses.dataclass(frozen=True)
class KeptEpisode:
    number: int  # The run's count of steps when the game began. No other game of the run has it.
    has_ended: bool  # If not, the file holds the game up to its latest milestone, or the run's end.
    ended_at: int  # The run's count of steps at the game's last stored step
    milestones: list[Milestone]
    tape: Tape

    @property
    def steps(self) -> int:
        return len(self.tape.actions)

    @property
    def is_record(self) -> bool:
        return any(milestone.name == RECORD for milestone in self.milestones)

    def write(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        write_archive(path, vars(self) | {"tape": self.tape._asdict()}, compress=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_archive(path)
        try:
            content["milestones"] = [Milestone(*fields) for fields in content["milestones"]]
            content["tape"] = Tape(**content["tape"])
            return cls(**content)
        except (KeyError, TypeError) as error:
            raise DamagedArchive(f"{path} is not a kept episode.") from error


def read_kept_episodes(folder: RunFolder) -> tuple[list[KeptEpisode], list[str]]:
    """Returns a run's episodes in the order in which they ended, and a note on each damaged file."""
    episodes, notes = [], []
    for path in folder.episodes.glob("episode-*.npz"):
        try:
            episodes.append(KeptEpisode.read(path))
        except DamagedArchive as damage:
            with contextlib.suppress(FileNotFoundError):  # A live run may have dropped the file just now.
                path.stat()
                notes.append(f"{damage} It is left out.")
    return sorted(episodes, key=lambda episode: (episode.ended_at, episode.number)), notes


def named(episodes: list[KeptEpisode]) -> dict[str, KeptEpisode]:
    """Gives the episodes their names: `best`, `latest`, `first-reward` and `room-N`."""
    if not episodes:
        return {}
    # An unfinished game with no points yet is not better than a whole game that lost some.
    contenders = [one for one in episodes if one.is_record or (not one.has_ended and one.tape.score > 0)]
    if not any(episode.has_ended or episode.is_record for episode in episodes):
        contenders = episodes
    names = {BEST: max(contenders, key=lambda one: (one.tape.score, one.has_ended))} if contenders else {}
    names["latest"] = max(episodes, key=lambda episode: (episode.has_ended, episode.ended_at))
    firsts = [(milestone, episode) for episode in episodes for milestone in episode.milestones]
    for milestone, episode in sorted(firsts, key=lambda pair: pair[0].run_step):
        if milestone.name != RECORD:
            names.setdefault(milestone.name, episode)
    return names


def named_routes(routes: list[KeptEpisode]) -> dict[str, KeptEpisode]:
    """Names a search's routes: `best`, `first-reward` and `room-N`. Of two for one goal, the later is the better."""
    records = [route for route in routes if route.is_record]
    names = {BEST: max(records, key=lambda route: (route.tape.score, route.number))} if records else {}
    return names | {one.name: route for route in routes for one in route.milestones if one.name != RECORD}


def episodes_of(run: str) -> tuple[list[KeptEpisode], dict[str, KeptEpisode], list[str]]:
    """Works like `read_kept_episodes`, but also returns the episodes by name, and explains why a run has none."""
    folder = RunFolder(run)
    config = folder.read_config()
    episodes, notes = read_kept_episodes(folder)
    if not episodes and (config.env_kind == "gymnasium" or not config.algorithm.plays):
        raise UsageError(
            f"{run} keeps no episodes, since it does not play an Atari game in training. Give another run."
        )
    if not episodes:
        fix = "Train or resume it until a new game has been played to its end."
        if config.algorithm.searches:
            fix = "Wait for the search's next update, or resume it."
        elif config.env_kind == "factory":
            fix += " Its env's function must return a bare AtariEnv, whose wrappers you pass as wrapper=."
        raise UsageError(f"{run} has kept no episode so far. {' '.join(notes) or fix}")
    return episodes, (named_routes if config.algorithm.searches else named)(episodes), notes


def usual_spelling(name: str) -> str:
    return name.strip().lower().replace("_", "-").replace(",", "")


def find_episode(run: str, name: str) -> KeptEpisode:
    """Finds a run's episode by its name or its number."""
    episodes, names, notes = episodes_of(run)
    known = names | {str(episode.number): episode for episode in episodes}
    spelling = usual_spelling(name)
    if spelling not in known:
        listing = f"ppo-db episodes {run} lists them."
        hint = listing if spelling[-1:].isdigit() else suggest(spelling, known, listing)
        raise UsageError(" ".join([f"{run} has no episode {name!r}.", hint, *notes]))
    return known[spelling]
