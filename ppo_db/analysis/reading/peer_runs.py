"""Reads a "peer" run: a folder of monitor files from another library, such as Stable-Baselines3 or baselines."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppo_db.analysis.reading.csv_files import MissingColumn
from ppo_db.analysis.reading.logged_run import LENGTH_MARGIN, Run
from ppo_db.analysis.reading.monitors import Monitor, joined_by_time, monitor_paths, read_monitor
from ppo_db.analysis.reading.peer_labels import LABEL_FILE, labels_from_folder, labels_from_zoo, read_user_labels
from ppo_db.analysis.reading.progress import Progress
from ppo_db.analysis.text import listed
from ppo_db.errors import UsageError

_FRAME_SKIP = 4
_RECENT_EPISODES = 100
_ATARI_ID = re.compile(r"ALE/(?P<new>\w+)-v5|(?P<old>\w+?)(?:NoFrameskip|Deterministic)-v(?P<version>[04])")
_BASELINES_FILE = re.compile(r"[0-9]+\.[0-9]+\.monitor\.csv")


def read_peer_run(run: Run) -> None:
    folder, path = run.folder, run.folder.path
    if folder.status.exists() and (folder.config.exists() or folder.about.exists()):  # It is a damaged run of ours.
        lost = folder.about if folder.config.exists() else folder.config
        raise UsageError(f"{path} lacks {lost.name}. Restore it from a copy of the run.")
    given, found = read_user_labels(path), monitor_paths(path)
    of_training = [file for file in found if not file.name.lower().startswith(("eval", "test"))] or found
    monitors, flaws = _read_usable(of_training)
    if flaws:
        run.caveats["file left out"] = " ".join(f"A file is left out, since {flaw}" for flaw in flaws)
        run.notes += run.caveats.values()
    env_id = given.env or _only_env_id(path, monitors)
    zoo_file = min(path.glob("*/args.yml"), default=None)  # The zoo's subfolder is named after the env.

    # Stable-Baselines3 puts its monitor below the wrapper that skips frames, and baselines puts it above.
    counts_frames = "NoFrameskip" in env_id and (zoo_file is not None or not _is_from_baselines(monitors))
    if given.lengths:
        counts_frames = given.lengths == "frames"
    is_atari = counts_frames or bool(_ATARI_ID.fullmatch(env_id))
    episodes, played_in_turn = _on_one_clock(monitors)
    if counts_frames:
        episodes["length"] = episodes["length"] / _FRAME_SKIP
    run.peer_episodes, run.progress = episodes, _progress(episodes, _FRAME_SKIP if is_atari else 1)

    run.method, settings = labels_from_zoo(zoo_file) if zoo_file else labels_from_folder(path.resolve(), env_id)
    target = settings.get("num_timesteps") or run.steps
    seed = settings["seed"] if given.seed is None else given.seed
    if given.method:
        run.method, settings = given.method, {}
    run.set_settings(_env_settings(env_id or str(path)) | settings | {"seed": seed, "num_timesteps": target})
    run.state = "finished" if run.steps > 0 and run.steps >= (1 - LENGTH_MARGIN) * target else "unfinished"

    unit, other = ("frames, 4 to a step", "steps") if counts_frames else ("agent steps", "frames")
    notes = {
        "Read from monitor files. Its steps count only episodes that have ended.": True,
        f'Its episode lengths are taken as {unit}. If that is wrong, write lengths = "{other}" in {LABEL_FILE}.': (
            is_atari and not given.lengths
        ),
        f'Its files name no env, so it is a game of its own. Write env = "ID" in {LABEL_FILE}.': not env_id,
        "Files whose names start with eval or test are left out.": len(of_training) < len(found),
        "Its files were written one after another, and count as one run. Give each run a folder.": played_in_turn,
        "A file does not begin with a JSON comment, so it is taken to start with the run.": any(
            one.env_and_start()[1] is None and len(one.episodes) for one in monitors
        ),
        "A file's clock falls, as when a second job appends to it. Its rows are kept in their order.": any(
            one.has_clock_reset for one in monitors
        ),
        "A last row with no line end counts as half-written, and is left out.": any(one.is_cut for one in monitors),
        "Blank, NaN or infinite scores are left out.": not np.isfinite(episodes["score"]).all(),
    }
    run.notes += [note for note, applies in notes.items() if applies]


def _read_usable(paths: list[Path]) -> tuple[list[Monitor], list[MissingColumn]]:
    """Reads the files whose columns can be told, and says what is wrong with the others."""
    monitors, flaws = [], []
    for path in paths:
        try:
            monitors.append(read_monitor(path))
        except MissingColumn as flaw:
            flaws.append(flaw)
    if not monitors:
        raise flaws[0]
    return monitors, flaws


def _only_env_id(folder: Path, monitors: list[Monitor]) -> str:
    names = sorted({monitor.env_and_start()[0] for monitor in monitors} - {""})
    if len(names) > 1:
        raise UsageError(f"the monitor files in {folder} are of several envs: {listed(names)}. Give each run a folder.")
    return names[0] if names else ""


def _is_from_baselines(monitors: list[Monitor]) -> bool:
    return any(b"# {" in one.comment or _BASELINES_FILE.fullmatch(one.path.name) for one in monitors)


def _on_one_clock(monitors: list[Monitor]) -> tuple[pd.DataFrame, bool]:
    """Returns all episodes, timed from the earliest start, and whether one file ends before another begins."""
    played = [(monitor.env_and_start()[1], monitor.episodes) for monitor in monitors if len(monitor.episodes)]
    earliest = min((start for start, _ in played if start is not None), default=0)
    delays = [0 if start is None else start - earliest for start, _ in played]
    tables = [table.assign(seconds=table["seconds"] + delay) for (_, table), delay in zip(played, delays, strict=True)]
    return joined_by_time(tables), any(table["seconds"].max() < max(delays) for table in tables)


def _env_settings(env_id: str) -> dict[str, Any]:
    """Names an Atari game as ppo-db does. The -v0 and -v5 ids have sticky actions."""
    if atari := _ATARI_ID.fullmatch(env_id):
        return {"env": f"{atari['new'] or atari['old']}NoFrameskip-v4", "sticky": atari["version"] != "4"}
    return {"env": env_id}


def _progress(episodes: pd.DataFrame, frames_per_step: int) -> Progress:
    """Makes a row with the columns of progress.csv from each episode."""
    scores = episodes["score"].where(np.isfinite(episodes["score"]))
    steps = episodes["length"].cumsum()
    columns = {
        "tcount": steps,
        "frames": steps * frames_per_step,
        "total_secs": episodes["seconds"],
        "epcount": np.arange(1, len(episodes) + 1),
        "eprew": scores.rolling(_RECENT_EPISODES, min_periods=1).mean(),
        "eplen": episodes["length"].rolling(_RECENT_EPISODES, min_periods=1).mean(),
        "eprew_recent": scores,
        "best_ext_ret": scores.cummax(),
    }
    return Progress(pd.DataFrame(columns, dtype=float), list(columns), [])
