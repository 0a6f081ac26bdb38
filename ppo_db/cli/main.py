"""Finds the subcommand, and turns failures into messages and exit statuses."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from types import ModuleType

from ppo_db.cli.parser import BAD_INPUT, FAILED, INTERRUPTED, Parser
from ppo_db.compute.cuda import sign_of_a_gpu
from ppo_db.errors import TrainingFailure, UsageError
from ppo_db.quiet import lower_the_log
from ppo_db.version import __version__, commit

# Only the module of the chosen command is imported, and it loads heavy libraries in `run`.
COMMANDS = {
    "train": "train an agent, or resume a run",
    "explore": "search a game from saved states, for routes to its rooms and rewards",
    "stats": "summarise runs, and flag trouble",
    "eval": "score a trained agent",
    "video": "record an agent playing, with its bonus",
    "episodes": "list the Atari games that a run has kept",
    "record": "store an agent's episodes as a Minari dataset, to learn from",
    "export": "write a policy as ONNX, or an agent as a folder to share",
    "plot": "draw any column of progress.csv",
    "report": "write one HTML page that compares runs",
    "audit": "measure how much of a bonus is noise",
    "sweep": "run a study of games, variants, bonuses and seeds",
    "benchmark": "measure speed and memory",
    "doctor": "check this machine's set-up",
}


def _choose_command(arguments: list[str]) -> str:
    parser = Parser("ppo-db", "Curiosity-driven PPO with the Dynamic Bottleneck.")
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "commands:\n" + "\n".join(f"  {name:<11}{purpose}" for name, purpose in COMMANDS.items())
    known_commit = commit() if arguments[:1] == ["--version"] else None  # Asking git would slow other commands down.
    version = f"ppo-db {__version__}" + (f" (commit {known_commit})" if known_commit else "")
    parser.add_argument("--version", action="version", version=version)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="see below; each has its own --help")
    return parser.parse_args(arguments[:1] or ["--help"]).command


def parse(arguments: list[str]) -> tuple[ModuleType, argparse.Namespace]:
    """The module of the chosen command, and its arguments."""
    command = _choose_command(arguments)
    module = importlib.import_module(f"ppo_db.cli.{command}")
    parser = Parser(f"ppo-db {command}", f"{COMMANDS[command][0].upper()}{COMMANDS[command][1:]}.")
    module.add_arguments(parser)
    others = [word for word in arguments[1:] if word not in ("-h", "--help", "--help-all")]
    if hasattr(module, "help_for") and others != arguments[1:]:
        print(module.help_for(_parsed(module, parser, others), everything="--help-all" in arguments), end="")
        parser.exit()
    return module, _parsed(module, parser, arguments[1:])


def _parsed(module: ModuleType, parser: Parser, words: list[str]) -> argparse.Namespace:
    if hasattr(module, "add_unknown_flags"):
        module.add_unknown_flags(parser, parser.parse_known_args(words)[1])
    return parser.parse_args(words)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    lower_the_log(keep_errors=bool(sign_of_a_gpu()))
    try:
        command, parsed = parse(arguments)
        return command.run(parsed) or 0
    except (UsageError, TrainingFailure) as error:
        print(f"ppo-db: error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, UsageError) else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 0
    except RuntimeError as error:
        from ppo_db_envs.errors import EnvFailure  # Only now, since it loads Gymnasium.

        if not isinstance(error, EnvFailure):
            raise
        print(f"ppo-db: error: {error}", file=sys.stderr)
        return FAILED
