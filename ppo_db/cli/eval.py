"""`ppo-db eval`"""

import argparse
import json

from ppo_db.analysis.text import printable
from ppo_db.cli.play_flags import add_action_flags, add_episode_flags, add_source, add_variant_flag
from ppo_db.config.variants import game_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    add_episode_flags(parser, 10)
    add_action_flags(parser)
    add_variant_flag(parser)
    parser.add_argument("--json", action="store_true", help="Print JSON, with every episode's score and length.")


def run(arguments: argparse.Namespace) -> None:
    from ppo_db.playback.loading import config_to_play, read_model
    from ppo_db.playback.scoring import describe_score, measure_score

    model = read_model(arguments.source, arguments.trust)
    config = config_to_play(model, arguments.variant)
    score = measure_score(model, config, arguments.episodes, arguments.seed, arguments.greedy, arguments.max_steps)
    game, variant, trained_variant = game_name(config.env), config.variant, model.config.variant
    if arguments.json:
        about = {"game": game, "variant": variant, "trained_variant": trained_variant, "steps": model.steps}
        print(json.dumps(about | score))
        return
    trained_on = "" if variant == trained_variant else f" on {trained_variant}"
    print(printable(f"{game} {variant}, after {model.steps:,} steps of training{trained_on}"))
    print(describe_score(score))
    advice = " Raise --max-steps to let episodes run longer." if score["cut"] else ""
    print(f"Scores range from {min(score['scores']):g} to {max(score['scores']):g}.{advice}")
