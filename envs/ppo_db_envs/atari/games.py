"""The names by which users know Atari games."""

import functools
import re
from typing import NamedTuple

from ale_py import roms

from ppo_db_envs.errors import UnusableEnv

_MULTI_PLAYER_ONLY = frozenset({"combat", "joust", "maze_craze", "warlords"})
_SPELLING = re.compile(
    r"(?:ale/)?(?P<game>[\w -]+?)(?:noframeskip|deterministic)?(?:-v(?P<version>[045]))?", re.IGNORECASE
)


class Game(NamedTuple):
    rom: str
    promises_sticky: bool = False  # Whether the name was a -v0 or -v5 id, which has sticky actions in Gymnasium.

    @property
    def name(self) -> str:
        return self.rom.title().replace("_", "")

    @property
    def env_id(self) -> str:
        return f"{self.name}NoFrameskip-v4"


@functools.cache
def single_player_games() -> tuple[Game, ...]:
    return tuple(Game(rom) for rom in sorted(roms.get_all_rom_ids()) if rom not in _MULTI_PLAYER_ONLY)


def find_game(name: str) -> Game | None:
    """Finds the game behind `ms_pacman`, `MsPacman`, `MsPacmanNoFrameskip-v4` or `ALE/MsPacman-v5`, if any."""
    spelling = _SPELLING.fullmatch(name.strip())
    if spelling is None:
        return None
    letters = re.sub(r"[_ -]", "", spelling["game"].lower())
    for rom in roms.get_all_rom_ids():
        if rom.replace("_", "") == letters:
            if rom in _MULTI_PLAYER_ONLY:
                raise UnusableEnv(f"{name!r} needs two players. Choose a single-player game, such as Pong.")
            return Game(rom, promises_sticky=spelling["version"] in ("0", "5"))
    return None


def promises_random_skip(name: str) -> bool:
    """Whether Gymnasium's env of this name, such as Pong-v4, repeats each action for 2 to 4 frames at random."""
    spelling = _SPELLING.fullmatch(name.strip())
    return spelling is not None and name.strip().lower() in {f"{spelling['game'].lower()}-v{v}" for v in "04"}


def bare_name(name: str) -> str:
    """Strips the `ALE/` prefix and the version suffixes from a name, for spelling suggestions."""
    spelling = _SPELLING.fullmatch(name.strip())
    return spelling["game"] if spelling else name
