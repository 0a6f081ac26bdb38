"""`ppo-db episodes`"""

import argparse
import json

from tabulate import tabulate

from ppo_db.cli.options import print_notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Play one with: ppo-db video RUN --episode best"
    parser.add_argument("run", metavar="RUN", help="The folder of a run on an Atari game. It may still be training.")
    parser.add_argument("--json", action="store_true", help="Print JSON.")


def run(arguments: argparse.Namespace) -> None:
    from ppo_db.storage.kept_episodes import episodes_of, named
    from ppo_db_rollouts.episodes import RECORD

    episodes, notes = episodes_of(arguments.run)
    names = named(episodes)
    print_notes(notes)
    entries = [
        {
            "episode": episode.number,
            "names": [name for name, owner in names.items() if owner is episode],
            "score": episode.tape.score,
            "steps": episode.steps,
            "has_ended": episode.has_ended,
            "is_whole_game": episode.tape.is_whole_game,
            "milestones": [milestone._asdict() for milestone in episode.milestones],
        }
        for episode in episodes
    ]
    if arguments.json:
        print(json.dumps(entries, indent=2))
        return
    rows = []
    for episode in episodes:
        reasons = [name for name in ("best", "latest") if names.get(name) is episode]
        reasons += [one.name if one.name == RECORD else f"{one.name}@{one.step}" for one in episode.milestones]
        steps = f"{episode.steps:,}{'' if episode.has_ended else '+'}"
        rows.append([str(episode.number), f"{episode.tape.score:,.10g}", steps, ", ".join(reasons)])
    headings = ["episode", "score", "steps", "kept as"]
    print(
        tabulate(
            rows, headings, colalign=["right"] * 3 + ["left"], disable_numparse=True, maxcolwidths=[None] * 3 + [72]
        )
    )
    if not all(episode.has_ended for episode in episodes):
        print("\n+ marks a game that had not ended. Its score and steps are those so far.")
    if not all(episode.tape.is_whole_game for episode in episodes):
        print("\nThese games began at a stored state, so their scores are not those of whole games.")
