"""Writes a search's finds into its run folder: as kept episodes on Atari, and as route.npz elsewhere."""

from collections import defaultdict

import numpy as np

from ppo_db.storage.archive import write_archive
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.kept_episodes import KeptEpisode, Milestone
from ppo_db.storage.route import StoredRoute
from ppo_db_envs.atari.env import FRAME_SKIP
from ppo_db_envs.atari.tapes import Tape
from ppo_db_rollouts.episodes import RECORD
from ppo_db_rollouts.search.finds import Finds
from ppo_db_rollouts.search.routes import Route


class RouteFiles:
    """It removes only files that it has replaced. So a route that was found after the last checkpoint is not lost."""

    def __init__(self) -> None:
        self._written: dict[int, list[Milestone]] = {}

    def write_episodes(self, folder: RunFolder, finds: Finds, start: Tape) -> None:
        """`start` is the tape of the game before its first step."""
        routes, milestones = {}, defaultdict(list)
        for name, find in [*((RECORD, find) for find in finds.records), *finds.places.items()]:
            routes[find.found_at] = find.route
            milestones[find.found_at].append(Milestone(name, find.first_found_at, find.route.steps))
        for number, route in routes.items():
            if self._written.get(number) != milestones[number]:
                episode = KeptEpisode(number, route.is_game_over, number, milestones[number], tape_of(route, start))
                episode.write(folder.episode(number))
        for number in self._written.keys() - routes.keys():
            folder.episode(number).unlink(missing_ok=True)
        self._written = dict(milestones)

    def resume(self, finds: Finds) -> None:
        """The files of a checkpoint's finds are written again, since the last job may have replaced them."""
        self._written = {find.found_at: [] for find in (*finds.records, *finds.places.values())}

    def write_best(self, folder: RunFolder, finds: Finds, seed: int) -> None:
        """`seed` is the one with which the env was reset."""
        best = finds.records[-1]
        if not self._written.get(best.found_at):
            write_archive(
                folder.route, StoredRoute(seed, best.route.moves, best.route.steps, best.route.score)._asdict()
            )
            self._written = {best.found_at: [Milestone(RECORD, best.first_found_at, best.route.steps)]}


def tape_of(route: Route, start: Tape) -> Tape:
    """Works out the action of every frame. A sticky action can only delay a move, since it repeats the last frame's."""
    executed = bytearray(start.executed)
    for action, steps, _, stuck_action, stuck_frames in route.moves.tolist():
        executed += bytes([stuck_action] * stuck_frames + [action] * (FRAME_SKIP * steps - stuck_frames))
    # Each move drew its noise from its own seed, which a tape does not hold.
    has_noise = start.options["box_noise"] or start.options["pixel_noise"]
    return start._replace(
        actions=np.repeat(route.moves["action"], route.moves["steps"]).astype(np.uint8),
        executed=np.array(executed, np.uint8),
        score=route.score,
        last_frame=None if has_noise else route.frame_checksum,
    )
