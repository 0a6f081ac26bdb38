"""Reads where the player is on the screen, in the games for which we know where the console's RAM holds that."""

from ppo_db_envs.atari.rooms import WORLDS

POSITION_BYTES = {
    "alien": (52, 45),
    "asterix": (41, 39),
    "bank_heist": (28, 8),
    "boxing": (32, 34),
    "breakout": (72,),
    "freeway": (14,),
    "gopher": (31,),
    "kangaroo": (17, 16),
    "ms_pacman": (10, 16),
    "pong": (51,),
    "riverraid": (51,),
    "seaquest": (70, 97),
    "space_invaders": (28,),
}
"""A byte for each direction in which the joystick moves the player. The games with rooms are in `WORLDS`."""


def player_position(rom: str, ram: bytes) -> tuple[int, ...]:
    """Returns no numbers for an unknown game."""
    if rom in WORLDS:
        return WORLDS[rom].position(ram)[:2]
    return tuple(ram[index] for index in POSITION_BYTES.get(rom, ()))
