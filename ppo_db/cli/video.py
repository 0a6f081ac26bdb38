"""`ppo-db video`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ppo_db.analysis.text import counted, printable
from ppo_db.cli.drafts import add_overwrite_flag, drafted, require_new_file
from ppo_db.cli.options import at_least, output_path, print_notes, writing
from ppo_db.cli.play_flags import add_action_flags, add_atari_flags, add_source, is_replay
from ppo_db.cli.stopping import cleaning_up_on_signals
from ppo_db.config.run_config import Config
from ppo_db.playback.headless import draw_without_display
from ppo_db.storage.archive import write_archive
from ppo_db.storage.folder import RunFolder

if TYPE_CHECKING:
    from ppo_db.playback.recording import Recording

_USUAL_STEPS = 1800


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With the default --out, ppo-db report shows the video and the frames with the highest bonus."
    add_source(parser)
    parser.add_argument("--out", metavar="FILE", help="The .webm, .mp4 or .gif to write. [RUN/video.webm]")
    add_overwrite_flag(parser)
    text = f"Stop at step N. [{_USUAL_STEPS}, or the end of a replay]"
    parser.add_argument("--steps", type=at_least(1, 10**6), metavar="N", help=text)
    text = "Replay a kept game or a route, in place of a new game. ppo-db episodes RUN lists them. [a search's best]"
    parser.add_argument("--episode", metavar="NAME", help=text)
    add_action_flags(parser)
    add_atari_flags(parser)


@cleaning_up_on_signals()
def run(arguments: argparse.Namespace) -> None:
    draw_without_display()
    (_replay if is_replay(arguments.source, arguments) else _play)(arguments)


def _play(arguments: argparse.Namespace) -> None:
    from ppo_db.playback.loading import config_to_play, make_agent, read_model
    from ppo_db.playback.recording import record
    from ppo_db.storage.start_states import find_start

    model = read_model(arguments.source, arguments.trust)
    config = config_to_play(model, arguments.variant, arguments.protocol)
    start = find_start(config, arguments.start_from) if arguments.start_from else None
    variant = None if config.variant == model.config.variant else config.variant
    differences = filter(None, [arguments.protocol, variant, "from-state" if start else None])
    path = _output(arguments, *dict.fromkeys(differences))
    screens = _has_screen(config)

    options = {"seed": arguments.seed, "greedy": arguments.greedy, "most_steps": arguments.steps or _USUAL_STEPS}
    snapshot = start.snapshot if start else None
    recording = record(make_agent(model), config, screens=screens, start=snapshot, **options)
    remark = f" It is not a whole game, since it began at {start.address}." if start else ""
    _write(path, recording, arguments, remark, is_complete=recording.ended)
    _store_highlights(path, arguments.source, recording, model.steps)


def _replay(arguments: argparse.Namespace) -> None:
    from ppo_db.playback.loading import make_agent, model_for_replay
    from ppo_db.playback.recording import record_script
    from ppo_db.playback.scripts import find_script
    from ppo_db.storage.kept_episodes import BEST

    source, is_usual = arguments.source, arguments.episode is None
    script = find_script(source, BEST if is_usual else arguments.episode, arguments.trust)
    path = _output(arguments) if is_usual else _output(arguments, "episode", script.name)
    screens = _has_screen(script.config)
    model = model_for_replay(source, script.config, arguments.trust)
    recording = record_script(script, make_agent(model) if model else None, arguments.steps, screens)
    fault = f" This is not the game that was played: {script.fault}" if script.fault else ""
    is_complete = recording.ended or len(recording.rewards) == len(script.actions)
    _write(path, recording, arguments, fault + script.remark, is_complete=is_complete)
    if model:
        _store_highlights(path, source, recording, model.steps)


def _has_screen(config: Config) -> bool:
    from ppo_db.playback.recording import why_no_screen

    if cause := why_no_screen(config):
        print_notes([f"the video shows only the agent's observations, since {config.env} cannot render: {cause}."])
    return not cause


def _store_highlights(path: Path, source: str, recording: "Recording", steps: int) -> None:
    """The report shows them beside the run's usual video."""
    if path == (folder := RunFolder(source)).video():
        with writing(path):
            write_archive(folder.highlights, {"steps": steps, "frames": recording.highlights()})


def _output(arguments: argparse.Namespace, *differences: str) -> Path:
    from ppo_db.playback.formats import SUFFIXES, check_encoder

    folder = RunFolder(arguments.source)
    default_path = folder.video(*differences)
    if folder.path.is_file():
        default_path = folder.path.with_name(f"{folder.path.stem}-{default_path.name}")
    path = output_path(arguments.out or default_path, *SUFFIXES)
    require_new_file(path, arguments.overwrite)
    check_encoder(path)
    return path


def _write(
    path: Path, recording: "Recording", arguments: argparse.Namespace, remark: str, *, is_complete: bool
) -> None:
    from ppo_db.playback.film import HEIGHT, WIDTH, pictures
    from ppo_db.playback.formats import encode

    with drafted(path, arguments.overwrite) as draft:
        encode(draft, pictures(recording), (WIDTH, HEIGHT), recording.fps)
    advice = "" if is_complete else " The episode had not ended: raise --steps to see more."
    length = counted(len(recording.rewards), "step")
    print(printable(f"Wrote {path}: {length}, score {sum(recording.rewards):g}.{advice}{remark}"))
