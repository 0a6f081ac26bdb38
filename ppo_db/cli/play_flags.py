"""The arguments that `eval`, `video`, `record` and `export` share."""

import contextlib
from argparse import Namespace
from argparse import _ActionsContainer as Parser

from ppo_db.cli.options import at_least
from ppo_db.config.sizes import MOST_EVALUATION_EPISODES
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder

_FLAGS_OF_NEW_PLAY = ("episodes", "max_steps", "seed", "greedy", "variant", "protocol", "start_from")


def add_source(parser: Parser, nargs: str | None = None) -> None:
    text = "A run folder, an exported folder, or a model file such as a run's best.npz."
    parser.add_argument("source", nargs=nargs, metavar="RUN", help=text)
    parser.add_argument("--trust", action="store_true", help="Run the Python code that someone else's RUN names.")


def add_episode_flags(parser: Parser, episodes: int, max_steps: str = "the run's own limit, or else 100,000") -> None:
    """Adds --episodes and --max-steps. `max_steps` describes the default of the latter."""
    count = at_least(1, MOST_EVALUATION_EPISODES)
    text = f"How many episodes the agent plays. [{episodes}]"
    parser.add_argument("--episodes", type=count, default=episodes, metavar="N", help=text)
    text = f"Let an episode last up to N steps, in place of the run's --max_episode_steps. [{max_steps}]"
    parser.add_argument("--max-steps", "--max_steps", type=at_least(1), metavar="N", help=text)


def add_action_flags(parser: Parser) -> None:
    parser.add_argument("--seed", type=at_least(0), default=0, metavar="N", help="The seed of envs and actions. [0]")
    parser.add_argument("--greedy", action="store_true", help="Take the likeliest action instead of sampling one.")


def add_variant_flag(parser: Parser) -> None:
    text = "The variant of an Atari game: clean, box, pixel, sticky, or a sum such as box+sticky. [as in training]"
    parser.add_argument("--variant", metavar="NAME", help=text)


def add_atari_flags(parser: Parser) -> None:
    add_variant_flag(parser)
    text = "The rules of an Atari game: db, sticky or noop. [as in training]"
    parser.add_argument("--protocol", metavar="NAME", help=text)
    text = "Begin each Atari game at this step of a kept episode, as in runs/first:best@120. [the game's true start]"
    parser.add_argument("--start-from", "--start_from", metavar="RUN:EPISODE@STEP", help=text)


def is_replay(source: str, arguments: Namespace) -> bool:
    """Whether the command repeats stored play, as it does for --episode and for a search. That takes fewer flags."""
    is_search = False
    with contextlib.suppress(UsageError):  # The source may be a model file, or an exported folder.
        is_search = RunFolder(source).read_config().algorithm.searches
    if arguments.episode is None and not is_search:
        return False
    for flag in (f"--{name.replace('_', '-')}" for name in _FLAGS_OF_NEW_PLAY if vars(arguments).get(name)):
        if is_search:
            raise UsageError(
                f"{source} is a search, which has no policy to play anew, so {flag} cannot apply. "
                "Leave it out, and choose a route with --episode NAME."
            )
        raise UsageError(f"--episode replays a game as it was, so {flag} cannot apply. Leave one out.")
    return True
