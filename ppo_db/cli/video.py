"""`ppo-db video`"""

import argparse
import sys

from ppo_db.cli.options import add_play_arguments, at_least, output_path, writing
from ppo_db.playback.headless import draw_without_display

_MOST_STEPS = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_play_arguments(parser)
    parser.add_argument(
        "--steps", type=at_least(1, _MOST_STEPS), default=1800, metavar="N", help="The most to record. [1800]"
    )
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="Write only this .webm, .mp4 or .gif. [video.webm in the run folder, with highlights for reports]",
    )


def run(arguments: argparse.Namespace) -> None:
    draw_without_display()
    from ppo_db.analysis.text import counted, printable
    from ppo_db.playback.film import write_video
    from ppo_db.playback.formats import SUFFIXES, check_encoder
    from ppo_db.playback.recording import record, why_no_screen
    from ppo_db.playback.setting import read_setting
    from ppo_db.quiet import import_tensorflow
    from ppo_db.storage.archive import write_archive
    from ppo_db.storage.folder import RunFolder

    model, config = read_setting(arguments.source, arguments.variant, arguments.trust)
    folder = RunFolder(arguments.source)
    usual = folder.video("" if config.variant == model.config.variant else config.variant)
    if folder.path.is_file():
        usual = folder.path.with_name(f"{folder.path.stem}-{usual.name}")
    path = output_path(arguments.out or usual, *SUFFIXES)
    check_encoder(path)
    if cause := why_no_screen(config):
        print(printable(f"Note: the video lacks the game, since {config.env} cannot draw: {cause}."), file=sys.stderr)
    import_tensorflow()
    from ppo_db.agent import agent_of

    agent = agent_of(model)
    recording = record(
        agent, config, seed=arguments.seed, greedy=arguments.greedy, most_steps=arguments.steps, screens=not cause
    )
    with writing(path):
        write_video(path, recording, agent.spec.observation)
        if path == folder.video():
            write_archive(folder.highlights, {"steps": model.steps, "frames": recording.highlights()})
    cut = "" if recording.ended else " The episode goes on: raise --steps to see more."
    length = counted(len(recording.rewards), "step")
    print(printable(f"Wrote {path}: {length}, score {sum(recording.rewards):g}.{cut}"))
