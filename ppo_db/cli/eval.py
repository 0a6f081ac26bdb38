"""`ppo-db eval`"""

import argparse
import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ppo_db.analysis.text import counted, printable
from ppo_db.cli.options import print_notes, writing
from ppo_db.cli.parser import FAILED
from ppo_db.cli.play_flags import add_action_flags, add_atari_flags, add_episode_flags, add_source
from ppo_db.config.aids import aids_of
from ppo_db.config.protocols import protocol_settings
from ppo_db.config.sizes import ENDLESS_AFTER
from ppo_db.config.variants import game_name, variant_name, variant_switches
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "RUN may also be a study, or any folder above runs. Then each finished run is evaluated, with --save."
    )
    add_source(parser)
    add_episode_flags(parser, 10)
    add_action_flags(parser)
    add_atari_flags(parser)
    parser.add_argument("--json", action="store_true", help="Print JSON, with every episode's score and length.")
    parser.add_argument("--save", action="store_true", help="Store the result in RUN, for ppo-db stats --evaluation.")


def run(arguments: argparse.Namespace) -> int:
    name, folder = _name_of_evaluation(arguments), RunFolder(arguments.source)
    markers = folder.about, folder.config, folder.model, folder.original_settings  # Of a single run
    if os.path.isdir(folder.path) and not any(map(os.path.exists, markers)):  # noqa: PTH112
        return _evaluate_all(arguments, name)
    if arguments.save and not folder.holds_run():
        raise UsageError(f"--save stores a result in a run folder, which {arguments.source} is not. Leave it out.")
    result = _evaluate(arguments.source, arguments, folder.evaluation(name) if arguments.save else None)
    print(json.dumps(result) if arguments.json else "\n".join(_lines(result)))
    return 0


def _name_of_evaluation(arguments: argparse.Namespace) -> str:
    """Evaluations under different conditions get different names, so that no table mixes them."""
    protocol_settings(arguments.protocol or "")
    parts = [
        arguments.protocol or "as-trained",
        variant_name(variant_switches(arguments.variant)) if arguments.variant is not None else "",
        arguments.greedy and "greedy",
        arguments.max_steps and f"{arguments.max_steps}-steps",
        arguments.start_from and "from-state",
    ]
    return "-".join(filter(None, parts))


def _evaluate_all(arguments: argparse.Namespace, name: str) -> int:
    from ppo_db.analysis.reading.loading import read_runs
    from ppo_db.storage.model import NoPolicy

    runs = [run for run in read_runs([arguments.source], ()) if run.folder.holds_run()]
    finished, results = [run for run in runs if run.state == "finished"], []
    if not finished:
        raise UsageError(f"{arguments.source} holds no finished run of ppo-db. Wait for one, or give a single run.")
    print_notes(f"{run.name} is left out, since it is {run.state}." for run in runs if run.state != "finished")
    searches = 0
    for run in finished:
        try:
            result = _evaluate(run.name, arguments, run.folder.evaluation(name), reuse=True)
        except NoPolicy:
            print_notes([f"{run.name} is left out, since it is a search, which has no policy."])
            searches += 1
            continue
        except UsageError as error:
            print_notes([f"{run.name} is left out: {error}"])
            continue
        results.append({"run": run.name} | result)
        if not arguments.json:
            print(printable(run.name), *(f"  {line}" for line in _lines(result)), sep="\n", flush=True)
    if searches == len(finished):
        scores = shlex.join(["ppo-db", "stats", arguments.source])
        raise UsageError(f"every finished run in {arguments.source} is a search. For their best scores, run: {scores}")
    if not results:
        raise UsageError(f"no run in {arguments.source} could be evaluated, for the reasons above.")
    table = shlex.join(["ppo-db", "stats", arguments.source, "--by-method", "--evaluation", name])
    summary = f"Evaluated {counted(len(results), 'run')}. Compare them with: {table}"
    print(json.dumps(results) if arguments.json else printable(summary))
    return 0 if len(results) + searches == len(finished) else FAILED


def _evaluate(source: str, arguments: argparse.Namespace, path: Path | None, reuse: bool = False) -> dict[str, Any]:
    """Scores one model, and stores the result at `path`. With `reuse`, an equal evaluation there is not repeated."""
    from ppo_db.playback.loading import config_to_play, read_model
    from ppo_db.playback.scoring import measure_score
    from ppo_db.storage.evaluations import read_evaluation, write_evaluation
    from ppo_db.storage.start_states import find_start

    model = read_model(source, arguments.trust)
    config = config_to_play(model, arguments.variant, arguments.protocol, arguments.max_steps)
    start = find_start(config, arguments.start_from) if arguments.start_from else None
    about = {
        "game": game_name(config.env),
        "variant": config.variant,
        "trained_variant": model.config.variant,
        "steps": model.steps,
        "step_limit": arguments.max_steps or config.max_episode_steps or None,
    }
    asked = about | {"episodes": arguments.episodes, "seed": arguments.seed}
    stored = read_evaluation(path) if reuse and path and not start else None
    if stored and all(stored.get(name) == value for name, value in asked.items()):
        return stored
    options = arguments.episodes, arguments.seed, arguments.greedy, arguments.max_steps
    result = about | measure_score(model, config, *options, start) | {"aids": aids_of(model.config)}
    if path:
        with writing(path):
            write_evaluation(path, result)
    return result


def _lines(result: dict[str, Any]) -> Iterator[str]:
    from ppo_db.playback.scoring import describe_score

    trained_on = "" if result["variant"] == result["trained_variant"] else f" on {result['trained_variant']}"
    yield printable(f"{result['game']} {result['variant']}, after {result['steps']:,} steps of training{trained_on}")
    yield from describe_score(result).splitlines()
    could_go_on = result["cut"] and max(result["lengths"]) >= (result["step_limit"] or ENDLESS_AFTER)
    advice = " Raise --max-steps to let episodes run longer." if could_go_on else ""
    yield f"Scores range from {min(result['scores']):g} to {max(result['scores']):g}.{advice}"
    yield from map(printable, result.get("aids", {}).values())
