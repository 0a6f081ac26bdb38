"""Finds the runs in and below the folders that a user names."""

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ppo_db.analysis.reading.goals import Goal
from ppo_db.analysis.reading.monitors import MONITOR_SUFFIX
from ppo_db.analysis.reading.plan import DEPTH, PLAN_FILE, Planned, read_plan
from ppo_db.analysis.text import natural_order
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder

Folders = Sequence[str | os.PathLike[str]]


class Found(NamedTuple):
    folder: RunFolder
    planned: Planned | None = None
    goal: Goal | None = None
    study_methods: frozenset[str] = frozenset()


def is_original(folder: RunFolder) -> bool:
    return not folder.holds_run() and os.path.isfile(folder.original_settings)  # noqa: PTH113  (Path's may raise.)


def holds_monitors(folder: RunFolder) -> bool:
    """Whether it has monitor files, and is neither a whole run of ours nor the original's."""
    _, _, files = next(os.walk(folder.path), ("", [], []))
    return any(name.endswith(MONITOR_SUFFIX) for name in files) and not (folder.holds_run() or is_original(folder))


def find_runs(folders: Folders) -> list[Found]:
    """Each run once, however often it is named. A study's runs are there even if they never started."""
    plan_of = functools.cache(read_plan)

    @functools.cache
    def methods_of(study: Path) -> frozenset[str]:
        return frozenset(planned.method for planned in plan_of(study).runs.values())

    def with_plan(path: Path) -> Found:
        whole = path.resolve()
        if len(whole.parents) >= DEPTH:
            study = whole.parents[DEPTH - 1]
            if planned := plan_of(study).runs.get(whole.relative_to(study).as_posix()):
                return Found(RunFolder(path), planned, plan_of(study).goals.get(planned.game), methods_of(study))
        return Found(RunFolder(path))

    found: dict[Path, Found] = {}
    for root in (Path(folder).expanduser() for folder in folders):
        paths = set(_walk(root, set())) if os.path.isdir(root) else set()  # noqa: PTH112
        whole = Path(os.path.realpath(root))  # Path's raises on a loop of links.
        for study in whole.parents[:DEPTH]:  # The root may be a part of a study, and not exist until a run starts.
            expected = (study / name for name in plan_of(study).runs)
            paths |= {root / path.relative_to(whole) for path in expected if path.is_relative_to(whole)}
        if not paths and not os.path.isdir(root):  # noqa: PTH112
            cause = "is a file. Give the folder that holds it" if os.path.exists(root) else "does not exist. Check it"  # noqa: PTH110
            raise UsageError(f"{root} {cause}.")
        if not paths:
            raise UsageError(
                f"{root} holds no run. Give a folder with config.toml and run.json, one that the original wrote, "
                "with parameters.txt, one with monitor files, or a folder above such runs."
            )
        for path in sorted(paths, key=lambda path: natural_order(str(path))):
            found.setdefault(path.resolve(), with_plan(path))
    return list(found.values())


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    if path.resolve() in seen:  # Links may form a loop.
        return
    seen.add(path.resolve())
    folder = RunFolder(path)
    if folder.holds_run() or is_original(folder) or holds_monitors(folder):
        yield path
    _, children, files = next(os.walk(path), ("", [], []))
    if PLAN_FILE in files:
        yield from (path / name for name in read_plan(path).runs)
    for child in sorted(children):
        if not child.startswith("."):
            yield from _walk(path / child, seen)
