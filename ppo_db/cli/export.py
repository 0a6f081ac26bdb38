"""`ppo-db export`"""

import argparse
import re
from pathlib import Path

from ppo_db.cli.options import at_least, output_path, writing
from ppo_db.config.sizes import MOST_EVALUATION_EPISODES
from ppo_db.errors import UsageError

_SCORE_FLAGS = ("episodes", "seed", "greedy", "max_steps")
_LARGEST_BATCH = 1024


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="RUN", help="A run folder, or a model file such as its best.npz.")
    parser.add_argument("--out", required=True, metavar="FILE.onnx|DIR", help="An ONNX file, or a new folder to share.")
    parser.add_argument("--trust", action="store_true", help="Let the run import Python code from its own folder.")
    file = parser.add_argument_group("an ONNX file")
    file.add_argument(
        "--batch", type=at_least(1), metavar="N", help="Take exactly N observations at once. [any number]"
    )
    folder = parser.add_argument_group("a folder's score")
    folder.add_argument("--episodes", type=at_least(1), metavar="N", help="Whole games to play. [10]")
    folder.add_argument("--seed", type=at_least(0), metavar="N", help="Fixes games and actions. [0]")
    folder.add_argument("--greedy", action="store_true", default=None, help="Take the likeliest action.")
    folder.add_argument(
        "--max-steps",
        "--max_steps",
        type=at_least(1),
        metavar="N",
        help="Cut an episode after this many, as eval does.",
    )


def run(arguments: argparse.Namespace) -> None:
    from ppo_db.analysis.text import printable

    is_file = arguments.out.lower().endswith(".onnx")
    for line in _write_file(arguments) if is_file else _write_folder(arguments):
        print(printable(line))


def _write_file(arguments: argparse.Namespace) -> list[str]:
    from ppo_db.export.policy_file import export_policy, only_policy, require_extra
    from ppo_db.storage.atomic import replacing
    from ppo_db.storage.model import SavedModel
    from ppo_db.storage.trust import vet_modules

    for name in _SCORE_FLAGS:
        if getattr(arguments, name) is not None:
            raise UsageError(f"--{name.replace('_', '-')} is for a folder's score, not for an ONNX file. Leave it out.")
    if (arguments.batch or 0) > _LARGEST_BATCH:
        raise UsageError(
            f"--batch cannot be {arguments.batch:,}. The limit is {_LARGEST_BATCH:,}; left out, any size runs."
        )
    path = output_path(arguments.out, ".onnx")
    require_extra()
    model = only_policy(SavedModel.read(arguments.source))
    vet_modules(model.config.stored(), arguments.source, trust=arguments.trust)
    content, lines = export_policy(model, arguments.batch)
    with writing(path), replacing(path) as file:
        file.write(content)
    return [f"Wrote {path}, {len(content) / 1e6:.2f} MB.", *lines]


def _write_folder(arguments: argparse.Namespace) -> list[str]:
    from ppo_db.export.card import describe_score
    from ppo_db.export.privacy import made_public
    from ppo_db.export.shared_folder import measure_score, require_new_folder, write_folder
    from ppo_db.storage.model import SavedModel
    from ppo_db.storage.trust import vet_modules

    path, episodes = Path(arguments.out).expanduser(), arguments.episodes or 10
    if re.search(r"[^/]\.[a-zA-Z]\w*$", arguments.out):
        raise UsageError(f"cannot tell what to write to {path}. End --out in .onnx for a file, or in / for a folder.")
    if arguments.batch:
        raise UsageError("--batch is for an ONNX file. Leave it out, or end --out in .onnx.")
    if episodes > MOST_EVALUATION_EPISODES:
        raise UsageError(f"--episodes cannot be {episodes:,}. The limit is {MOST_EVALUATION_EPISODES:,}.")
    require_new_folder(path)
    model = SavedModel.read(arguments.source)
    config = model.config
    vet_modules(config.stored(), arguments.source, trust=arguments.trust)

    score, summary = None, "It has no score, since the env came from a Python function."
    if config.env_kind != "factory":
        score = measure_score(model, episodes, arguments.seed or 0, bool(arguments.greedy), arguments.max_steps)
        summary = describe_score(score)
    public = made_public(config)
    with writing(path):
        write_folder(path, model, public, score)
    return [f"Wrote {path}. {summary}", *(f"A path in {name} was cut to its last part." for name in public.shortened)]
