"""Finds the runs in and below the folders that a user names."""

# ruff: noqa: PTH110, PTH112, PTH113  (pathlib raises for a folder that may not be entered, and os.path does not.)

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.reading.monitors import MONITOR_SUFFIX
from ppo_db.analysis.reading.plan import DEPTH, PLAN_FILE, read_plan
from ppo_db.analysis.text import natural_order
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder

Folders = Sequence[str | os.PathLike[str]]


def writer_of(folder: RunFolder) -> str | None:
    """Tells who wrote a run: `ppo-db`, the paper's `original` code or a `peer` library. None means no run."""
    if folder.holds_run():
        return "ppo-db"
    if os.path.isfile(folder.original_settings):
        return "original"
    _, _, files = next(os.walk(folder.path), ("", [], []))
    return "peer" if any(name.endswith(MONITOR_SUFFIX) for name in files) else None


def find_runs(folders: Folders) -> list[Run]:
    """Lists each run once, with its files still unread. A study's runs are listed even if they never started."""
    plan_of = functools.cache(read_plan)

    def run_at(path: Path) -> Run:
        whole = path.resolve()
        if len(whole.parents) >= DEPTH:
            study = whole.parents[DEPTH - 1]
            plan = plan_of(study)
            if planned := plan.runs.get(whole.relative_to(study).as_posix()):
                labels = planned.game, planned.variant, planned.method, planned.seed, planned.is_search
                return Run(RunFolder(path), *labels, goal=plan.goals.get(planned.game), study_methods=plan.methods)
        return Run(RunFolder(path))

    found: dict[Path, Run] = {}
    for root in (Path(folder).expanduser() for folder in folders):
        paths = set(_walk(root, set())) if os.path.isdir(root) else set()
        whole = Path(os.path.realpath(root))  # Path.resolve raises on a loop of links.
        for study in whole.parents[:DEPTH]:  # The root may be a part of a study, and not exist until a run starts.
            expected = (study / name for name in plan_of(study).runs)
            paths |= {root / path.relative_to(whole) for path in expected if path.is_relative_to(whole)}
        if not paths and not os.path.isdir(root):
            cause = "is a file. Give the folder that holds it" if os.path.exists(root) else "does not exist. Check it"
            raise UsageError(f"{root} {cause}.")
        if not paths:
            raise UsageError(
                f"{root} holds no run. Give a folder with config.toml and run.json, with the original code's "
                "parameters.txt or with monitor files, or give a folder above such runs."
            )
        for path in sorted(paths, key=lambda path: natural_order(str(path))):
            found.setdefault(path.resolve(), run_at(path))
    return list(found.values())


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    if path.resolve() in seen:  # Links may form a loop.
        return
    seen.add(path.resolve())
    if writer_of(RunFolder(path)):
        yield path
    _, children, files = next(os.walk(path), ("", [], []))
    if PLAN_FILE in files:
        yield from (path / name for name in read_plan(path).runs)
    for child in sorted(children):
        if not child.startswith("."):
            yield from _walk(path / child, seen)
