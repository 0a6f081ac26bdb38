"""`ppo-db train`"""

import argparse

from ppo_db.cli.flags import add_setting_flags, add_unknown_flags
from ppo_db.cli.main import STOPPED

__all__ = ["add_arguments", "add_unknown_flags", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "ppo-db train [--env GAME] [--out DIR] [--resume] [--preset NAME] [--config FILE] [--SETTING VALUE ...]"
    )
    parser.epilog = (
        "Defaults, in brackets, are for Atari; docs/gymnasium.md has those of other envs. Flags take - or _. "
        f"Exit status: 0 finished, {STOPPED} stopped and saved, 1 failed, 2 bad input."
    )
    parser.add_argument("--out", metavar="DIR", help="The run folder. [a new one under runs/]")
    parser.add_argument("--resume", action="store_true", help="Continue the run in --out, or start it if it is new.")
    parser.add_argument("--config", metavar="FILE", help="A TOML file of settings, which flags override.")
    parser.add_argument("--quiet", action="store_true", help="Print nothing but errors.")
    add_setting_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from ppo_db.training.launch import train

    return STOPPED if train(**vars(arguments)).state == "stopped" else 0
