"""`ppo-db record`"""

import argparse
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from ppo_db.cli.options import add_how_to_play, at_least, require_writable, writing
from ppo_db.config.sizes import MOST_EVALUATION_EPISODES
from ppo_db.errors import UsageError

_OF_THE_TASK = ("env", "env_kwargs", "wrapper", "variant", "mode", "difficulty", "full_action_space")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="RUN", help="A run folder or model file. Several give a mixture.")
    parser.add_argument("--out", required=True, metavar="DIR", help="The new dataset's folder, for --demos.")
    parser.add_argument(
        "--episodes", type=at_least(1, MOST_EVALUATION_EPISODES), default=20, metavar="N", help="Of each run. [20]"
    )
    parser.add_argument(
        "--max-steps", "--max_steps", type=at_least(1), metavar="N", help="Cut an episode after so many. [100,000]"
    )
    add_how_to_play(parser)


def run(arguments: argparse.Namespace) -> None:
    from ppo_db.analysis.text import counted, printable
    from ppo_db.compute.seeds import env_seeds
    from ppo_db.config.environment import env_factory
    from ppo_db.datasets.locating import require_minari
    from ppo_db.datasets.writing import RawEpisode, write_dataset
    from ppo_db.playback.setting import read_setting
    from ppo_db.quiet import import_tensorflow

    out = _new_folder(arguments.out)
    require_minari()
    models, configs = zip(
        *(read_setting(s, arguments.variant, arguments.trust) for s in arguments.sources), strict=True
    )
    for source, config in zip(arguments.sources, configs, strict=True):
        if differing := [name for name in _OF_THE_TASK if getattr(config, name) != getattr(configs[0], name)]:
            raise UsageError(
                f"{source} has another {differing[0]} than {arguments.sources[0]}. Record each into its own dataset."
            )
    import_tensorflow()
    from ppo_db.agent import agent_of
    from ppo_db.evaluation import ENDLESS_AFTER
    from ppo_db.playback.demonstrating import demonstrate

    how = {"greedy": arguments.greedy, "max_steps": arguments.max_steps or ENDLESS_AFTER}

    factories = [env_factory(config.model_copy(update={"end_on_life_loss": False})) for config in configs]

    def episodes() -> Iterator[RawEpisode]:
        for number, (source, model) in enumerate(zip(arguments.sources, models, strict=True)):
            seeds = env_seeds(arguments.seed, "recorded envs", arguments.episodes, number * arguments.episodes)
            scores, steps = [], 0
            with contextlib.closing(factories[number]()) as env:
                for episode in demonstrate(agent_of(model), env, seeds, **how):
                    scores.append(sum(episode.rewards))
                    steps += len(episode.rewards)
                    yield episode
            played = f"{counted(len(scores), 'episode')}, {counted(steps, 'step')}"
            print(printable(f"{source}: {played}, mean score {fmean(scores):.2f}"))

    players = ", ".join(f"{model.config.algo} after {model.steps:,} steps" for model in models)
    with contextlib.closing(factories[0]()) as first_env, writing(out):
        write_dataset(out, first_env, episodes(), f"{configs[0].env}, played by ppo-db's {players}.")
    print(printable(f"Wrote {arguments.out}. Learn from it with --demos."))


def _new_folder(name: str) -> Path:
    path = Path(name).expanduser().resolve()
    if os.path.lexists(path) and not (path.is_dir() and not any(path.iterdir())):
        raise UsageError(f"{name} already exists, and is not an empty folder. Choose another --out.")
    require_writable(path)
    return path
