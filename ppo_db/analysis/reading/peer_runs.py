"""Makes a run of a folder of monitor files, so that other libraries' curves can stand beside ours."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppo_db.analysis.reading.monitors import Monitor, joined_episodes, read_monitors
from ppo_db.analysis.reading.peer_labels import LABEL_FILE, find_labels, read_stated, zoo_arguments
from ppo_db.analysis.text import listed
from ppo_db.errors import UsageError

LENGTH_MARGIN = 0.1
"""A peer's steps leave out its unfinished episodes, so its length is known only to within about this share."""

_FRAME_SKIP = 4
_RECENT_EPISODES = 100
_ATARI_ID = re.compile(r"ALE/(?P<new>\w+)-v5|(?P<old>\w+?)(?:NoFrameskip|Deterministic)-v(?P<version>[04])")
_EVALUATION_FILE = re.compile(r"(eval|test)", re.IGNORECASE)
_BASELINES_FILE = re.compile(r"[0-9]+\.[0-9]+\.monitor\.csv")


class PeerRun(NamedTuple):
    method: str
    settings: dict[str, Any]
    episodes: pd.DataFrame  # With lengths in agent steps.
    progress: pd.DataFrame  # A row per episode, with ppo-db's columns.
    is_finished: bool
    notes: list[str]


def read_peer_run(folder: Path) -> PeerRun:
    stated, found = read_stated(folder), read_monitors(folder)
    monitors = [one for one in found if not _EVALUATION_FILE.match(one.path.name)] or found
    env_id = stated.env or _only_env_id(folder, monitors)
    labels = find_labels(folder, env_id, stated)
    counts_frames = stated.lengths == "frames" if stated.lengths else _counts_frames(folder, env_id, monitors)
    episodes = joined_episodes(monitors, on_one_clock=True)
    if counts_frames:
        episodes["length"] = episodes["length"] / _FRAME_SKIP
    steps = int(episodes["length"].sum())
    is_atari = counts_frames or bool(_ATARI_ID.fullmatch(env_id))
    unit, other = ("frames, 4 to a step", "steps") if counts_frames else ("agent steps", "frames")
    notes = {
        "Read from monitor files. Its steps count only episodes that have ended.": True,
        f'Its lengths are taken as {unit}. If not, write lengths = "{other}" in {LABEL_FILE}.': (
            is_atari and not stated.lengths
        ),
        f'Its files name no env, so it is a game of its own. Write env = "ID" in {LABEL_FILE}.': not env_id,
        "Files whose names start with eval or test are left out.": len(monitors) < len(found),
        "Its files were written one after another, and count as one run. Give each run a folder.": _in_turn(monitors),
        "A last row with no line end counts as half-written, and is left out.": any(one.is_cut for one in monitors),
        "Blank, NaN or infinite scores are left out.": not np.isfinite(episodes["score"]).all(),
    }
    return PeerRun(
        method=labels.method,
        settings=_env_settings(env_id or str(folder))
        | {"seed": labels.seed, "num_timesteps": int(labels.target_steps or steps)}
        | labels.settings,
        episodes=episodes,
        progress=_progress(episodes, _FRAME_SKIP if is_atari else 1),
        is_finished=steps > 0 and steps >= (1 - LENGTH_MARGIN) * (labels.target_steps or 0),
        notes=[note for note, applies in notes.items() if applies],
    )


def _only_env_id(folder: Path, monitors: list[Monitor]) -> str:
    names = sorted({monitor.env_id for monitor in monitors if monitor.env_id})
    if len(names) > 1:
        raise UsageError(f"the monitor files in {folder} are of several envs: {listed(names)}. Give each run a folder.")
    return names[0] if names else ""


def _counts_frames(folder: Path, env_id: str, monitors: list[Monitor]) -> bool:
    """Stable-Baselines3 puts its monitor below the wrapper that skips frames, and baselines above it."""
    is_from_baselines = any(
        b"# {" in monitor.comment or _BASELINES_FILE.fullmatch(monitor.path.name) for monitor in monitors
    )
    return "NoFrameskip" in env_id and (zoo_arguments(folder) is not None or not is_from_baselines)


def _env_settings(env_id: str) -> dict[str, Any]:
    """An Atari game is named as ppo-db names it, and the ids with sticky actions are its variant sticky."""
    if atari := _ATARI_ID.fullmatch(env_id):
        return {"env": f"{atari['new'] or atari['old']}NoFrameskip-v4", "sticky": atari["version"] != "4"}
    return {"env": env_id}


def _in_turn(monitors: list[Monitor]) -> bool:
    """The envs of one run play at the same time."""
    played = [monitor for monitor in monitors if len(monitor.episodes)]
    ends = [monitor.start + monitor.episodes["seconds"].max() for monitor in played]
    return bool(played) and max(monitor.start for monitor in played) > min(ends)


def _progress(episodes: pd.DataFrame, frames_per_step: int) -> pd.DataFrame:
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
    return pd.DataFrame(columns, dtype=float)
