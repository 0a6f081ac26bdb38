"""`ppo-db export`"""

import argparse
import re

from ppo_db.analysis.text import printable
from ppo_db.cli.drafts import add_overwrite_flag, drafted, require_new_file
from ppo_db.cli.options import at_least, new_folder, output_path
from ppo_db.cli.play_flags import add_action_flags, add_episode_flags, add_source
from ppo_db.cli.stopping import cleaning_up_on_signals
from ppo_db.errors import UsageError
from ppo_db.storage.atomic import replacing

_SCORE_DEFAULTS = {"episodes": 10, "seed": 0, "greedy": False, "max_steps": None}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    text = "An ONNX file for the policy alone, or a new folder for the agent, its settings, score and model card."
    parser.add_argument("--out", required=True, metavar="FILE.onnx|DIR", help=text)
    file = parser.add_argument_group("for an ONNX file")
    file.add_argument("--batch", type=at_least(1, 1024), metavar="N", help="Fix the batch size at N. [any size]")
    add_overwrite_flag(file)
    folder = parser.add_argument_group("for measuring the score of a folder")
    add_episode_flags(folder, 10)
    add_action_flags(folder)
    parser.set_defaults(**dict.fromkeys(_SCORE_DEFAULTS))  # None marks a flag that the user did not give.


@cleaning_up_on_signals()
def run(arguments: argparse.Namespace) -> None:
    score_flags = {name: vars(arguments)[name] for name in _SCORE_DEFAULTS if vars(arguments)[name] is not None}
    if not arguments.out.lower().endswith(".onnx"):
        _write_folder(arguments, _SCORE_DEFAULTS | score_flags)
    elif score_flags:
        flag = min(score_flags).replace("_", "-")
        raise UsageError(f"--{flag} is for a folder's score, not for an ONNX file. Leave it out.")
    else:
        _write_file(arguments)


def _write_file(arguments: argparse.Namespace) -> None:
    from ppo_db.export.policy_file import export_policy

    path = output_path(arguments.out, ".onnx")
    require_new_file(path, arguments.overwrite)
    content, description = export_policy(arguments.source, arguments.trust, arguments.batch)
    with drafted(path, arguments.overwrite) as draft, replacing(draft) as file:
        file.write(content)
    for line in (f"Wrote {path}, {len(content) / 1e6:.2f} MB.", *description):
        print(printable(line))


def _write_folder(arguments: argparse.Namespace, score_options: dict) -> None:
    from ppo_db.export.privacy import settings_with_paths, settings_with_secrets
    from ppo_db.export.shared_folder import write_folder
    from ppo_db.playback.loading import config_to_play, read_model
    from ppo_db.playback.scoring import describe_score, measure_score

    if re.search(r"[^/]\.[a-zA-Z]\w*$", arguments.out):
        raise UsageError(f"cannot tell what {arguments.out} is. End --out in .onnx for a file, or in / for a folder.")
    for flag in ("batch", "overwrite"):
        if vars(arguments)[flag]:
            raise UsageError(f"--{flag} is for an ONNX file. Leave it out, or end --out in .onnx.")
    path = new_folder(arguments.out)
    model = read_model(arguments.source, arguments.trust)
    score, summary = None, "It has no score, since the env came from a Python function."
    if model.config.env_kind != "factory":
        score = measure_score(model, config_to_play(model, max_steps=score_options["max_steps"]), **score_options)
        summary = describe_score(score)
    with drafted(path) as draft:
        write_folder(draft, model, score)
    print(printable(f"Wrote {arguments.out}."), summary)
    for name in settings_with_paths(model.config):
        print(printable(f"A path in {name} was shortened to its last part."))
    for name in settings_with_secrets(model.config):
        print(printable(f"An address or a secret in {name} was left out."))
