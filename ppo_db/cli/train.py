"""`ppo-db train`"""

import argparse
import sys

from ppo_db.cli.flags import add_flags_of_run, add_setting_flags, add_unknown_flags
from ppo_db.cli.main import STOPPED, Parser
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder

__all__ = ["add_arguments", "add_unknown_flags", "help_for", "run"]

_EXAMPLES = """examples:
  ppo-db train --preset quick --out runs/quick          Breakout on curiosity alone
  ppo-db train --out runs/quick --resume                go on with it
  ppo-db train --env CartPole-v1 --algo trpo --hidden 128,128
  ppo-db train --env ppo-db/Maze-TV-v0 --bonus db-episodic
  ppo-db train --env Pendulum-v1 --bonus my_module:MyBonus --help
"""
_FOR_ALL = """Defaults, in brackets, are those of Atari. Give --env, --algo, --bonus or --preset
with --help to see the flags of such a run, with the values they would have."""
_FOR_ONE = """These are the flags of {config.algo} on {config.env}, with the bonus {config.bonus}.
Brackets hold the values that such a run would have."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _add_own_arguments(parser, _FOR_ALL)
    add_setting_flags(parser)


def help_for(arguments: argparse.Namespace) -> str | None:
    """The help that suits the other arguments, unless there are none that it depends on."""
    settings = {name: value for name, value in vars(arguments).items() if name not in ("out", "resume", "quiet")}
    resumed = (
        RunFolder(arguments.out or "") if arguments.resume and RunFolder(arguments.out or "").holds_run() else None
    )
    if not (resumed or any(settings.values())):
        return None
    from ppo_db.jobs.request import resolved_config

    try:
        config = resolved_config(resumed, settings.pop("config"), settings, quiet=False)
    except UsageError as error:
        print(f"Note: this is the general help, since {error}", file=sys.stderr)
        return None
    parser = Parser("ppo-db train", "")
    _add_own_arguments(parser, _FOR_ONE.format(config=config).replace("%", "%%"))
    add_flags_of_run(parser, config)
    return parser.format_help()


def _add_own_arguments(parser: argparse.ArgumentParser, about_defaults: str) -> None:
    parser.usage = (
        "ppo-db train [--env GAME] [--out DIR] [--resume] [--preset NAME] [--config FILE] [--SETTING VALUE ...]"
    )
    parser.description = f"{_EXAMPLES}\n{about_defaults}"
    parser.epilog = f"Flags take - or _. Exit status: 0 finished, {STOPPED} stopped and saved, 1 failed, 2 bad input."
    parser.add_argument("--out", metavar="DIR", help="The run folder. [a new one under runs/]")
    parser.add_argument("--resume", action="store_true", help="Continue the run in --out, or start it if it is new.")
    parser.add_argument("--config", metavar="FILE", help="A TOML file of settings, which flags override.")
    parser.add_argument("--quiet", action="store_true", help="Print nothing but errors.")


def run(arguments: argparse.Namespace) -> int:
    from ppo_db.jobs.launch import train

    return STOPPED if train(**vars(arguments)).state == "stopped" else 0
