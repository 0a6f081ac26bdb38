"""`ppo-db explore`, which is `ppo-db train --algo explore` with a help of its own."""

import argparse

from ppo_db.cli import train
from ppo_db.cli.flags import add_unknown_flags
from ppo_db.cli.parser import Parser
from ppo_db.cli.train import add_arguments
from ppo_db.cli.train_help import add_all, add_most_used
from ppo_db.config.algorithms.table import find_algorithm
from ppo_db.errors import UsageError

__all__ = ["add_arguments", "add_unknown_flags", "help_for", "run"]

_USAGE = "ppo-db explore --env GAME [--num_timesteps N] [--out DIR] [--resume] [--SETTING VALUE ...]"
_DESCRIPTION = """Search a game by returning to saved states. The result is routes, not a policy.

examples:
  ppo-db explore --env MontezumaRevenge --num_timesteps 3e5 --out runs/search
  ppo-db video runs/search --episode best               watch the best route
  ppo-db explore --env Venture --bonus rnd              let another bonus decide what is novel
  ppo-db explore --env Pitfall --cells position         use the console's memory instead

Brackets hold the values that this search would have."""
_MOST_USED = {
    "What to search": ("env", "bonus", "seed", "num_timesteps", "max_time"),
    "Atari": ("protocol", "box_noise", "pixel_noise"),
}


def help_for(arguments: argparse.Namespace, *, everything: bool) -> str:
    config = train.described_run(_as_search(arguments))
    parser = Parser("ppo-db explore", _DESCRIPTION)
    parser.usage = _USAGE
    train.add_help_of_a_job(parser, everything=everything)
    if everything:
        add_all(parser, config)
    else:
        add_most_used(parser, config, _MOST_USED)
    return parser.format_help()


def run(arguments: argparse.Namespace) -> int:
    return train.run(_as_search(arguments))


def _as_search(arguments: argparse.Namespace) -> argparse.Namespace:
    if not find_algorithm(algo := getattr(arguments, "algo", "explore")).searches:
        raise UsageError(f"a search trains no policy, so it takes no --algo. Use ppo-db train --algo {algo}.")
    return argparse.Namespace(**vars(arguments) | {"algo": algo})
