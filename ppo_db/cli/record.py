"""`ppo-db record`"""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from ppo_db.analysis.text import counted, printable
from ppo_db.cli.drafts import drafted
from ppo_db.cli.options import new_folder, print_notes
from ppo_db.cli.play_flags import add_action_flags, add_episode_flags, add_source, add_variant_flag, is_replay
from ppo_db.cli.stopping import cleaning_up_on_signals
from ppo_db.config.run_config import Config
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder

if TYPE_CHECKING:
    from ppo_db.datasets.writing import RawEpisode

_USUAL_EPISODES = 20
_TASK_SETTINGS = ("env", "env_kwargs", "wrapper", "variant", "mode", "difficulty", "full_action_space", "action_mask")
"""The runs of one dataset must agree in these."""


class _Contribution(NamedTuple):
    """One run's part of a dataset."""

    config: Config
    player: str  # How the dataset's description names it
    play: Callable[[], Iterator["RawEpisode"]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With several runs, the dataset holds the episodes of them all. A search gives its best route."
    add_source(parser, nargs="+")
    parser.add_argument("--out", required=True, metavar="DIR", help="A new folder for the dataset.")
    text = "Store this route or kept game, in place of new episodes. Repeat it for more. ppo-db episodes lists them."
    parser.add_argument("--episode", action="append", metavar="NAME", help=text)
    add_episode_flags(parser, _USUAL_EPISODES, max_steps="100,000")
    parser.set_defaults(episodes=None)  # A replay refuses the flag, so it must know whether that was given.
    add_action_flags(parser)
    add_variant_flag(parser)


@cleaning_up_on_signals()
def run(arguments: argparse.Namespace) -> None:
    from ppo_db.config.environment import env_factory
    from ppo_db.datasets.locating import require_minari
    from ppo_db.datasets.writing import PLAYED_BY, write_dataset

    sources, out = arguments.source, new_folder(arguments.out)
    require_minari()
    parts = [
        _replayed(source, arguments) if is_replay(source, arguments) else _played(source, number, arguments)
        for number, source in enumerate(sources)
    ]
    config = parts[0].config
    for source, part in zip(sources, parts, strict=True):
        for name in _TASK_SETTINGS:
            if getattr(part.config, name) != getattr(config, name):
                raise UsageError(f"{source} has another {name} than {sources[0]}. Record each into its own dataset.")

    def episodes() -> Iterator["RawEpisode"]:
        for source, part in zip(sources, parts, strict=True):
            scores, steps = [], 0
            for episode in part.play():
                scores.append(sum(episode.rewards))
                steps += len(episode.rewards)
                yield episode
            played = f"{counted(len(scores), 'episode')}, {counted(steps, 'step')}"
            print(printable(f"{source}: {played}, mean score {fmean(scores):.2f}"))

    players = ", ".join(part.player for part in parts)
    with contextlib.closing(env_factory(config)()) as first_env, drafted(out) as draft:
        write_dataset(draft, first_env, episodes(), f"{config.env}{PLAYED_BY}{players}.")
    print(printable(f"Wrote {arguments.out}. To learn from it, give it to ppo-db train as --demos."))


def _played(source: str, number: int, arguments: argparse.Namespace) -> _Contribution:
    from ppo_db.compute.seeds import env_seeds
    from ppo_db.config.environment import env_factory
    from ppo_db.playback.demonstrating import demonstrate
    from ppo_db.playback.loading import config_to_play, make_agent, read_model

    model, count = read_model(source, arguments.trust), arguments.episodes or _USUAL_EPISODES
    config = config_to_play(model, arguments.variant, max_steps=arguments.max_steps)
    factory = env_factory(config.model_copy(update={"end_on_life_loss": False}))

    def play() -> Iterator["RawEpisode"]:
        agent = make_agent(model)
        with contextlib.closing(factory()) as env:
            for seed in env_seeds(arguments.seed, "recorded envs", count, number * count):
                yield demonstrate(agent, env, seed, arguments.greedy, arguments.max_steps)

    return _Contribution(config, f"{config.algo} after {model.steps:,} steps", play)


def _replayed(source: str, arguments: argparse.Namespace) -> _Contribution:
    from ppo_db.playback.demonstrating import demonstrate_script
    from ppo_db.playback.scripts import find_script
    from ppo_db.storage.kept_episodes import BEST

    found = [find_script(source, name, arguments.trust) for name in arguments.episode or [BEST]]
    scripts = {script.name: script for script in found}  # One episode may have several names.
    for name, script in scripts.items():
        if script.fault:
            raise UsageError(f"episode {name} of {source} cannot be recorded, since {script.fault} Choose another.")
        if script.remark:
            print_notes([f"episode {name} of {source} is stored as it is.{script.remark}"])
    config = found[0].config
    if RunFolder(source).read_config().wrapper != config.wrapper:
        print_notes([f"the episodes of {source} show the game without its wrappers."])
    player = f"{config.algo} (stored as {', '.join(scripts)})"
    return _Contribution(config, player, lambda: map(demonstrate_script, scripts.values()))
