"""`ppo-db video`"""

import argparse

from ppo_db.analysis.text import counted, printable
from ppo_db.cli.drafts import add_overwrite_flag, cleaning_up_on_signals, drafted, require_new_file
from ppo_db.cli.options import at_least, output_path, print_notes
from ppo_db.cli.play_flags import add_action_flags, add_source, add_variant_flag
from ppo_db.playback.headless import draw_without_display
from ppo_db.storage.archive import write_archive
from ppo_db.storage.folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With the default --out, ppo-db report shows the video and the frames with the highest bonus."
    add_source(parser)
    parser.add_argument("--out", metavar="FILE", help="The .webm, .mp4 or .gif to write. [RUN/video.webm]")
    add_overwrite_flag(parser)
    parser.add_argument("--steps", type=at_least(1, 10**6), default=1800, metavar="N", help="Stop at step N. [1800]")
    add_action_flags(parser)
    add_variant_flag(parser)


@cleaning_up_on_signals()
def run(arguments: argparse.Namespace) -> None:
    draw_without_display()
    from ppo_db.playback.film import HEIGHT, WIDTH, pictures
    from ppo_db.playback.formats import SUFFIXES, check_encoder, encode
    from ppo_db.playback.loading import config_to_play, make_agent, read_model
    from ppo_db.playback.recording import record, why_no_screen

    model = read_model(arguments.source, arguments.trust)
    config = config_to_play(model, arguments.variant)
    folder = RunFolder(arguments.source)
    default_path = folder.video("" if config.variant == model.config.variant else config.variant)
    if folder.path.is_file():
        default_path = folder.path.with_name(f"{folder.path.stem}-{default_path.name}")
    path = output_path(arguments.out or default_path, *SUFFIXES)
    require_new_file(path, arguments.overwrite)
    check_encoder(path)
    if cause := why_no_screen(config):
        print_notes([f"the video shows only the agent's observations, since {config.env} cannot render: {cause}."])

    agent = make_agent(model)
    recording = record(
        agent, config, seed=arguments.seed, greedy=arguments.greedy, most_steps=arguments.steps, screens=not cause
    )
    with drafted(path, arguments.overwrite) as draft:
        encode(draft, pictures(recording, agent.spec.observation), (WIDTH, HEIGHT), recording.fps)
        if path == folder.video():
            write_archive(folder.highlights, {"steps": model.steps, "frames": recording.highlights()})
    advice = "" if recording.ended else " The episode had not ended: raise --steps to see more."
    length = counted(len(recording.rewards), "step")
    print(printable(f"Wrote {path}: {length}, score {sum(recording.rewards):g}.{advice}"))
