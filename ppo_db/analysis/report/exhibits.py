"""Collects the parts of a report that only some runs have: audits, videos, frames of high bonus, rooms, discoveries."""

import base64
import collections
import dataclasses
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ppo_db.analysis.figures.leg_figure import draw_legs
from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.reading.methods import grouped
from ppo_db.analysis.reading.monitors import read_episodes
from ppo_db.analysis.results.audits import DAMAGE, Audit, read_audits
from ppo_db.analysis.results.discoveries import Event, timeline
from ppo_db.analysis.results.summary import rooms_found
from ppo_db.analysis.text import counted
from ppo_db.storage.archive import read_archive
from ppo_db.storage.kept_episodes import read_kept_episodes
from ppo_db_envs.atari.rooms import world_of

_MOST_GALLERIES = 24
_MOST_TIMELINES = 48
_MOST_VIDEO_BYTES = 20_000_000


class Gallery(NamedTuple):
    run: Run
    model_steps: int | None
    frames: list[dict[str, Any]]
    video: str


class Rooms(NamedTuple):
    runs: list[Run]  # The seeds of one method.
    counts: list[int]  # The number of rooms that each run found.
    floors: tuple[range, ...]  # How the rooms lie in the game, if that is known.
    visitors: dict[int, int]  # For each room, the number of runs in which a finished episode or a route reached it.


def data_uri(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


@dataclasses.dataclass
class Exhibits:
    """Reads the runs' extra files. A file that cannot be read is left out, with a note."""

    runs: Sequence[Run]
    notes: list[str] = dataclasses.field(default_factory=list)

    def audits(self) -> list[tuple[Audit, str]]:
        """Returns each audit with its picture, which is empty if it has none or the page has enough."""
        found: list[tuple[Audit, str]] = []
        for audit in (audit for run in self.runs for audit in read_audits(run, self.notes)):
            path, picture = audit.run.folder.audit_picture(audit.noise), ""
            try:
                if len(found) < _MOST_GALLERIES and path.exists():
                    picture = data_uri("image/png", path.read_bytes())
            except OSError as error:
                self._skip(path, error)
            found.append((audit, picture))
        return found

    def galleries(self) -> list[Gallery]:
        recorded = [run for run in self.runs if run.folder.highlights.exists() or run.folder.video().exists()]
        if len(recorded) > _MOST_GALLERIES:
            self.notes.append(f"Recordings are shown for {_MOST_GALLERIES} of {counted(len(recorded), 'run')}.")
        found, bytes_left = [], _MOST_VIDEO_BYTES
        for run in recorded[:_MOST_GALLERIES]:
            try:
                stored = read_archive(run.folder.highlights) if run.folder.highlights.exists() else {}
                frames = [frame | {"image": _png(frame["image"])} for frame in stored.get("frames", ())]
                video, path = "", run.folder.video()
                if path.exists() and path.stat().st_size > bytes_left:
                    self.notes.append(f"{path} is left out, to keep the page small.")
                elif path.exists():
                    video = data_uri("video/webm", path.read_bytes())
                    bytes_left -= path.stat().st_size
                found.append(Gallery(run, stored.get("steps"), frames, video))
            except DAMAGE as error:
                self._skip(run.folder.highlights, error)
        return found

    def routes(self) -> dict[Run, str]:
        """Returns a picture of the legs of each run that has a curriculum."""
        drilled = [run for run in self.runs if run.route and run.values("leg_1_learned").size]
        if len(drilled) > _MOST_GALLERIES:
            self.notes.append(f"Routes are shown for {_MOST_GALLERIES} of {counted(len(drilled), 'run')}.")
        return {run: data_uri("image/png", draw_legs(run).data) for run in drilled[:_MOST_GALLERIES]}

    def rooms(self) -> list[Rooms]:
        """Leaves out the games in which no run has left the first room."""
        games = {run.game for run in self.runs if (rooms_found(run) or 0) > 1}
        explorers = [run for run in self.runs if run.game in games and rooms_found(run)]
        found = []
        for runs in grouped(explorers, lambda run: (run.game, run.variant, run.method)).values():
            visitors = collections.Counter(room for run in runs for room in self._rooms_of(run))
            counts = [rooms_found(run) or 0 for run in runs]
            world = world_of(runs[0].settings["env"])
            found.append(Rooms(runs, counts, world.floors if world else (), visitors))
        return found

    def timelines(self) -> dict[Run, list[Event]]:
        """Leaves out the runs that have discovered nothing."""
        found, keeping = {}, [run for run in self.runs if run.folder.episodes.is_dir()]
        if len(keeping) > _MOST_TIMELINES:
            self.notes.append(f"Discoveries are shown for {_MOST_TIMELINES} of {counted(len(keeping), 'run')}.")
        for run in keeping[:_MOST_TIMELINES]:
            episodes, notes = read_kept_episodes(run.folder)
            self.notes += notes
            found[run] = timeline(episodes, of_search=run.is_search)
        return {run: events for run, events in found.items() if events}

    def _rooms_of(self, run: Run) -> set[int]:
        if run.is_search:
            names = [one.name for episode in read_kept_episodes(run.folder)[0] for one in episode.milestones]
            return {int(name.removeprefix("room-")) for name in names if name.startswith("room-")}
        try:
            episodes = read_episodes(run.folder.path)
            routes = episodes["rooms"].dropna().unique() if "rooms" in episodes else ()
            return {int(room) for route in routes for room in route.split()}
        except DAMAGE as error:
            self._skip(run.folder.monitor, error)
            return set()

    def _skip(self, path: Path, error: Exception) -> None:
        self.notes.append(f"{path} is left out, since it cannot be read ({error}).")


def _png(image: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "png")
    return data_uri("image/png", file.getvalue())
