"""`ppo-db train`"""

import argparse
import sys

from ppo_db.cli.flags import add_config_flags, add_unknown_flags
from ppo_db.cli.parser import STOPPED, Parser
from ppo_db.cli.train_help import add_all, add_most_used
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder

__all__ = ["add_arguments", "add_unknown_flags", "help_for", "run"]

JOB_ARGUMENTS = ("out", "resume", "change_ranks", "quiet")
"""The arguments that concern one job, and are not settings of its run."""
_USAGE = "ppo-db train [--env GAME] [--out DIR] [--resume] [--preset NAME] [--config FILE] [--SETTING VALUE ...]"
_EXAMPLES = """examples:
  ppo-db train --preset quick --out runs/quick          Breakout on curiosity alone
  ppo-db train --out runs/quick --resume                continue that run
  ppo-db train --env CartPole-v1 --algo trpo --hidden 128,128
  ppo-db train --env ppo-db/Maze-TV-v0 --bonus db-episodic
  ppo-db train --env Pendulum-v1 --bonus my_module:MyBonus --help
"""
_FOR_ALL = """Brackets hold the defaults on Atari. Other envs, algorithms and bonuses have other defaults.
To see those, add --env, --algo, --bonus or --preset to this command."""
_FOR_ONE = """These flags are for {config.algo} on {config.env}, with the bonus {config.bonus}.
Brackets hold the values that such a run would have."""
_EPILOG = f"""You may write - for _ in any flag.
Exit status: 0 finished, {STOPPED} stopped and saved, 1 failed, 2 bad input."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _add_own_arguments(parser, with_rare=True)
    add_config_flags(parser)


def help_for(arguments: argparse.Namespace, *, everything: bool) -> str:
    """The text of `--help` or, with `everything`, of `--help-all`. It suits the run that `arguments` describe."""
    config = described_run(arguments)
    about_defaults = _FOR_ONE.format(config=config).replace("%", "%%") if config else _FOR_ALL
    parser = Parser("ppo-db train", f"{_EXAMPLES}\n{about_defaults}")
    parser.usage = _USAGE
    add_help_of_a_job(parser, everything=everything)
    (add_all if everything else add_most_used)(parser, config)
    return parser.format_help()


def add_help_of_a_job(parser: argparse.ArgumentParser, *, everything: bool) -> None:
    parser.epilog = (
        _EPILOG if everything else f"These are the flags that most runs need. --help-all lists all.\n{_EPILOG}"
    )
    parser.add_argument("--help-all", action="store_true", help="show every flag and exit")
    _add_own_arguments(parser, with_rare=everything)


def run(arguments: argparse.Namespace) -> int:
    from ppo_db.jobs.launch import train

    return STOPPED if train(**vars(arguments)).state == "stopped" else 0


def _add_own_arguments(parser: argparse.ArgumentParser, *, with_rare: bool) -> None:
    parser.add_argument("--out", metavar="DIR", help="The run folder. Without this flag, a new one under runs/.")
    parser.add_argument("--resume", action="store_true", help="Continue the run in --out, or start it if it is new.")
    parser.add_argument("--config", metavar="FILE", help="Read settings from a TOML file. Flags override it.")
    if with_rare:
        text = "Let --resume go on with another number of MPI ranks, which makes the run another experiment."
        parser.add_argument("--change-ranks", "--change_ranks", action="store_true", help=text)
        parser.add_argument("--quiet", action="store_true", help="Print nothing but errors.")


def described_run(arguments: argparse.Namespace) -> Config | None:
    """The config that the other arguments would give, or None if they give no settings, or wrong ones."""
    settings = {name: value for name, value in vars(arguments).items() if name not in JOB_ARGUMENTS}
    folder = RunFolder(arguments.out or "")
    resumed = folder if arguments.resume and folder.holds_run() else None
    if not (resumed or any(settings.values())):
        return None
    from ppo_db.jobs.request import resolved_config

    try:
        return resolved_config(resumed, settings.pop("config"), settings)
    except UsageError as error:
        print(f"Note: this is the general help, since {error}", file=sys.stderr)
        return None
