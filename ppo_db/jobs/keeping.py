"""Keeps the Atari games that mattered, and a screenshot of each room. It needs no TensorFlow.

The files are the keeper's only state. So a game that was played after the last checkpoint is not lost, and an exact
resume, which plays it again, writes the same file.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from ppo_db.compute.communicator import Communicator
from ppo_db.storage.atomic import replacing
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.kept_episodes import KeptEpisode, Milestone, named, read_kept_episodes
from ppo_db_envs import VecEnv
from ppo_db_envs.atari.screenshots import Screenshot
from ppo_db_envs.atari.tapes import Tape
from ppo_db_rollouts import Trajectory
from ppo_db_rollouts.episodes import Discovery

MOST_RECORDS = 100
"""A run keeps this many of its highest records, beside one game for each room, its first reward and its latest."""
_RENUMBERING = 10**12
"""A resume that is not exact may play another game under a kept game's number. The kept one then adds this to it."""


class _Game(NamedTuple):
    env: int
    first_time: int  # The time of its first step, counted from the start of this rollout. It may be negative.
    last_time: int
    has_ended: bool
    tape: Tape


class EpisodeKeeper:
    """Each rank picks from its own games, and rank 0 writes them."""

    def __init__(self, folder: RunFolder, envs: VecEnv, communicator: Communicator) -> None:
        self._folder, self._envs, self._communicator = folder, envs, communicator
        stored = read_kept_episodes(folder)[0] if communicator.is_root else []
        self._kept = {episode.number: episode for episode in stored}
        self._unfinished = self._share_unfinished()

    def add(self, trajectory: Trajectory, discoveries: Sequence[Discovery], steps_before: int, is_last: bool) -> None:
        """Keeps the rollout's games that made a discovery, now or earlier, and its last game. All ranks call it.

        After the run's last rollout, the kept games that have not ended are stored as far as they have come.
        """
        own = [discovery for discovery in discoveries if discovery.rank == self._communicator.rank]
        unfinished = range(self._envs.num_envs) if is_last else {discovery.env for discovery in own}
        games = self._games(trajectory, unfinished)
        picked = self._picked(games, own, steps_before)
        stored = dict(self._kept)
        for episode in itertools.chain(*self._communicator.gather(picked)):
            self._merge(episode)
        self.add_screenshots()
        self._kept = _worth_keeping(list(self._kept.values()))
        for number, episode in self._kept.items():
            if episode is not stored.get(number):
                episode.write(self._folder.episode(number))
        for number in stored.keys() - self._kept.keys():
            self._folder.episode(number).unlink(missing_ok=True)
        self._unfinished = self._share_unfinished()

    def add_screenshots(self) -> None:
        for screenshot in itertools.chain(*self._communicator.gather(self._envs.new_screenshots())):
            self._write_screenshot(screenshot)

    def _games(self, trajectory: Trajectory, unfinished: Iterable[int]) -> list[_Game]:
        """Lists the games that ended in the rollout, in that order, and those in progress in the envs `unfinished`."""
        last_time = trajectory.game_rewards.shape[1] - 1
        games = [
            _Game(episode.env, time + 1 - episode.length, time, True, tape)
            for time, episode in trajectory.episodes
            if (tape := trajectory.tapes.get((time, episode.env)))
        ]
        return games + [
            _Game(env, last_time + 1 - length, last_time, False, tape)
            for env, (length, tape) in self._envs.games_in_progress(unfinished).items()
            if tape and length
        ]

    def _picked(self, games: list[_Game], discoveries: list[Discovery], steps_before: int) -> list[KeptEpisode]:
        envs, rank = self._envs.num_envs, self._communicator.rank
        total_envs = envs * self._communicator.size
        latest = next((game for game in reversed(games) if game.has_ended), None)
        picked = []
        for game in games:
            # Steps are counted back from the tape's end, since a wrapper may have played some during the reset.
            milestones = [
                Milestone(found.name, found.step, len(game.tape.actions) - (game.last_time - found.time))
                for found in discoveries
                if found.env == game.env and game.first_time <= found.time <= game.last_time
            ]
            number = steps_before + game.first_time * total_envs + rank * envs + game.env
            if milestones or number in self._unfinished or game is latest:
                ended_at = steps_before + (game.last_time + 1) * total_envs
                picked.append(KeptEpisode(number, game.has_ended, ended_at, milestones, game.tape))
        return picked

    def _merge(self, episode: KeptEpisode) -> None:
        """A game may be on disk already, as far as an earlier milestone, or from a job that was killed."""
        earlier = self._kept.get(episode.number)
        if earlier and _is_same_game(earlier.tape, episode.tape):
            milestones = sorted({*earlier.milestones, *episode.milestones}, key=lambda one: (one.run_step, one.name))
            longer = max(episode, earlier, key=lambda one: one.steps)
            episode = dataclasses.replace(longer, milestones=milestones)
        elif earlier:
            numbers = itertools.count(earlier.number + _RENUMBERING, _RENUMBERING)
            free = next(number for number in numbers if number not in self._kept)
            self._kept[free] = dataclasses.replace(earlier, number=free)
        self._kept[episode.number] = episode

    def _write_screenshot(self, screenshot: Screenshot) -> None:
        path = self._folder.room(screenshot.room)
        if screenshot.is_settled or not path.exists():
            path.parent.mkdir(exist_ok=True)
            with replacing(path) as file:
                Image.fromarray(screenshot.screen).save(file, "png")

    def _share_unfinished(self) -> set[int]:
        return self._communicator.broadcast({number for number, one in self._kept.items() if not one.has_ended})


def _is_same_game(one: Tape, other: Tape) -> bool:
    """Whether one tape continues the other."""
    frames = min(len(one.executed), len(other.executed))
    return one.random == other.random and np.array_equal(one.executed[:frames], other.executed[:frames])


def _worth_keeping(episodes: list[KeptEpisode]) -> dict[int, KeptEpisode]:
    records = [episode for episode in episodes if episode.is_record]
    highest = sorted(records, key=lambda episode: episode.tape.score)[-MOST_RECORDS:]
    return {episode.number: episode for episode in (*highest, *named(episodes).values())}
