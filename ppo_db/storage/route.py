"""The best route of a search outside Atari, which its run folder holds as route.npz."""

from typing import NamedTuple, Self

import numpy as np

from ppo_db.errors import UsageError
from ppo_db.storage.archive import DamagedArchive, read_archive
from ppo_db.storage.folder import RunFolder


def has_route_file(folder: RunFolder) -> bool:
    """Whether the run is a search outside Atari. On Atari, the routes are kept episodes instead."""
    config = folder.read_config()
    return config.algorithm.searches and (config.env_kind == "gymnasium" or folder.route.exists())


class StoredRoute(NamedTuple):
    seed: int  # The seed of the env's reset
    moves: np.ndarray  # Each has an `action`, the number of `steps` for which it is held, and a `seed` for the env.
    steps: int
    score: float

    @property
    def actions(self) -> np.ndarray:
        """The action of each step."""
        return np.repeat(self.moves["action"], self.moves["steps"], axis=0)

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        if not folder.route.exists():
            raise UsageError(f"{folder.path} has no route yet. Wait for the search's next update, or resume it.")
        content = read_archive(folder.route)
        if missing := [name for name in cls._fields if name not in content]:
            raise DamagedArchive(f"{folder.route} is not a route: it has no {missing[0]}.")
        return cls(*(content[name] for name in cls._fields))
