"""`ppo-db record`"""

import argparse
import contextlib
from collections.abc import Iterator
from statistics import fmean

from ppo_db.analysis.text import counted, printable
from ppo_db.cli.drafts import cleaning_up_on_signals, drafted
from ppo_db.cli.options import new_folder
from ppo_db.cli.play_flags import add_action_flags, add_episode_flags, add_source, add_variant_flag
from ppo_db.errors import UsageError
from ppo_db.quiet import import_tensorflow

_TASK_SETTINGS = ("env", "env_kwargs", "wrapper", "variant", "mode", "difficulty", "full_action_space", "action_mask")
"""The runs of one dataset must agree in these."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With several runs, each plays --episodes episodes, and the dataset holds them all."
    add_source(parser, nargs="+")
    parser.add_argument("--out", required=True, metavar="DIR", help="A new folder for the dataset.")
    add_episode_flags(parser, 20, max_steps="100,000")
    add_action_flags(parser)
    add_variant_flag(parser)


@cleaning_up_on_signals()
def run(arguments: argparse.Namespace) -> None:
    from ppo_db.compute.seeds import env_seeds
    from ppo_db.config.environment import env_factory
    from ppo_db.datasets.locating import require_minari
    from ppo_db.datasets.writing import PLAYED_BY, RawEpisode, write_dataset
    from ppo_db.playback.loading import config_to_play, make_agent, read_model

    sources, out = arguments.source, new_folder(arguments.out)
    require_minari()
    models = [read_model(source, arguments.trust) for source in sources]
    configs = [config_to_play(model, arguments.variant, max_steps=arguments.max_steps) for model in models]
    for source, config in zip(sources, configs, strict=True):
        for name in _TASK_SETTINGS:
            if getattr(config, name) != getattr(configs[0], name):
                raise UsageError(f"{source} has another {name} than {sources[0]}. Record each into its own dataset.")
    factories = [env_factory(config.model_copy(update={"end_on_life_loss": False})) for config in configs]
    import_tensorflow()
    from ppo_db.playback.demonstrating import demonstrate

    def episodes() -> Iterator[RawEpisode]:
        for number, source in enumerate(sources):
            seeds = env_seeds(arguments.seed, "recorded envs", arguments.episodes, number * arguments.episodes)
            agent, scores, steps = make_agent(models[number]), [], 0
            with contextlib.closing(factories[number]()) as env:
                for seed in seeds:
                    episode = demonstrate(agent, env, seed, arguments.greedy, arguments.max_steps)
                    scores.append(sum(episode.rewards))
                    steps += len(episode.rewards)
                    yield episode
            played = f"{counted(len(scores), 'episode')}, {counted(steps, 'step')}"
            print(printable(f"{source}: {played}, mean score {fmean(scores):.2f}"))

    players = ", ".join(f"{model.config.algo} after {model.steps:,} steps" for model in models)
    with contextlib.closing(factories[0]()) as first_env, drafted(out) as draft:
        write_dataset(draft, first_env, episodes(), f"{configs[0].env}{PLAYED_BY}{players}.")
    print(printable(f"Wrote {arguments.out}. To learn from it, give it to ppo-db train as --demos."))
