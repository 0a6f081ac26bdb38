"""`ppo-db episodes`"""

import argparse
import json
from typing import Any

from tabulate import tabulate

from ppo_db.cli.options import print_notes
from ppo_db.storage.folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Play one with: ppo-db video RUN --episode best"
    text = "The folder of a search, or of a run on an Atari game. It may still be running."
    parser.add_argument("run", metavar="RUN", help=text)
    parser.add_argument("--json", action="store_true", help="Print JSON.")


def run(arguments: argparse.Namespace) -> None:
    from ppo_db.storage.kept_episodes import BEST, episodes_of
    from ppo_db.storage.route import StoredRoute, has_route_file

    folder = RunFolder(arguments.run)
    entries: list[dict[str, Any]]
    if has_route_file(folder):
        route = StoredRoute.read(folder)
        entries = [{"names": [BEST], "score": route.score, "steps": route.steps}]
    else:
        episodes, names, notes = episodes_of(arguments.run)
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
    elif folder.read_config().algorithm.searches:
        _print_routes(entries)
        for caveat in folder.read_about().get("caveats", {}).values():
            print(caveat)
    else:
        _print_games(entries)


def _print_games(games: list[dict[str, Any]]) -> None:
    from ppo_db_rollouts.episodes import RECORD

    rows = []
    for game in games:
        reasons = [name for name in ("best", "latest") if name in game["names"]]
        reasons += [RECORD if one["name"] == RECORD else f"{one['name']}@{one['step']}" for one in game["milestones"]]
        rows.append([game["episode"], game["score"], f"{game['steps']:,}{'' if game['has_ended'] else '+'}", reasons])
    _print_table(rows, "episode")
    if not all(game["has_ended"] for game in games):
        print("\n+ marks a game that had not ended. Its score and steps are those so far.")
    if not all(game["is_whole_game"] for game in games):
        print("\nThese games began at a stored state, so their scores are not those of whole games.")


def _print_routes(routes: list[dict[str, Any]]) -> None:
    """A route ends at what it is kept for, so the table needs no step for that, and no mark for an unfinished game."""
    from ppo_db_rollouts.episodes import RECORD

    rows = []
    for route in sorted(routes, key=lambda route: (route["score"], route["steps"])):
        is_record = any(one["name"] == RECORD for one in route.get("milestones", ()))
        reasons = route["names"] + [RECORD] * (is_record and "best" not in route["names"])
        rows.append([route.get("episode", "-"), route["score"], f"{route['steps']:,}", reasons])
    _print_table(rows, "route")
    print("\nA search found these routes by returning to saved states, so their scores are not a policy's.")
    if not all(route.get("is_whole_game", True) for route in routes):
        print("They began at a stored state, and count only the points after it.")


def _print_table(rows: list[list[Any]], kind: str) -> None:
    texts = [[str(number), f"{score:,.10g}", steps, ", ".join(reasons)] for number, score, steps, reasons in rows]
    layout: dict[str, Any] = {"colalign": ["right"] * 3 + ["left"], "maxcolwidths": [None] * 3 + [72]}
    print(tabulate(texts, [kind, "score", "steps", "kept as"], disable_numparse=True, **layout))
