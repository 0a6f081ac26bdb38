"""`ppo-db eval`"""

import argparse
import json

from ppo_db.cli.options import add_play_arguments, at_least
from ppo_db.config.sizes import MOST_EVALUATION_EPISODES
from ppo_db.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_play_arguments(parser)
    parser.add_argument("--episodes", type=at_least(1), default=10, metavar="N", help="Whole games to play. [10]")
    parser.add_argument(
        "--max-steps",
        "--max_steps",
        type=at_least(1),
        metavar="N",
        help="Score an episode as it stands after this many steps. [100,000, unless the run has a limit]",
    )
    parser.add_argument("--json", action="store_true", help="One object, with every episode's score and length.")


def run(arguments: argparse.Namespace) -> None:
    from ppo_db.analysis.results.aggregates import mean_estimate
    from ppo_db.analysis.text import counted, printable
    from ppo_db.config.environment import env_factory
    from ppo_db.config.variants import game_name
    from ppo_db.playback.setting import read_setting
    from ppo_db.quiet import import_tensorflow

    if arguments.episodes > MOST_EVALUATION_EPISODES:
        raise UsageError(f"--episodes cannot be {arguments.episodes:,}. The limit is {MOST_EVALUATION_EPISODES:,}.")
    model, config = read_setting(arguments.source, arguments.variant, arguments.trust)
    import_tensorflow()
    from ppo_db.agent import agent_of
    from ppo_db.evaluation import evaluate

    how = {"seed": arguments.seed, "greedy": arguments.greedy, "max_steps": arguments.max_steps}
    played = evaluate(agent_of(model), arguments.episodes, env=env_factory(config), **how)
    cut = [episode for episode in played if episode.cut]
    scores = [episode.score for episode in played]
    mean, low, high = mean_estimate(scores)
    result = {
        "game": game_name(config.env),
        "variant": config.variant,
        "trained_variant": model.config.variant,
        "steps": model.steps,
        "seed": arguments.seed,
        "greedy": arguments.greedy,
        "episodes": len(played),
        "cut": len(cut),
        "mean": mean,
        "low": low,
        "high": high,
        "scores": scores,
        "lengths": [episode.length for episode in played],
    }
    if arguments.json:
        print(json.dumps(result))
        return
    trained = "" if config.variant == model.config.variant else f" on {model.config.variant}"
    actions = "greedy" if arguments.greedy else "sampled"
    interval = "" if low is None else f", 95% interval {low:.2f} to {high:.2f}"
    print(printable(f"{result['game']} {config.variant}, after {model.steps:,} steps of training{trained}"))
    print(f"{counted(len(played), 'episode')}, {actions} actions, seed {arguments.seed}")
    print(f"score {mean:.2f}{interval} (lowest {min(scores):g}, highest {max(scores):g})")
    if cut:
        print(f"{counted(len(cut), 'episode')} cut at {cut[0].length:,} steps. Change that with --max-steps.")
