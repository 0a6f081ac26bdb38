"""Writes a study's unfinished runs as Slurm job arrays."""

import re
import shlex
import sys
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from ppo_db.errors import UsageError
from ppo_db.storage.atomic import write_text
from ppo_db.studies.tasks import Task, record_plan

MOST_TASKS = 1001
"""Slurm's default MaxArraySize, which allows the indices 0 to 1000."""

_REQUIRED = ("{{last_task}}", "{{select_run}}")


def template_path(out: Path) -> Path:
    return out / "slurm" / "template.sbatch"


def write_arrays(tasks: Sequence[Task], out: Path) -> list[Path]:
    """Each script holds its runs' arguments, so that writing new ones cannot change what is queued."""
    folder = template_path(out).parent
    logs = str(folder.absolute() / "logs")
    if re.search(r"""["\\]""", logs) or not logs.isprintable():
        raise UsageError(f"Slurm cannot log to {logs!r}. Choose an --out with no quote, backslash or line end in it.")
    template = _read_template(template_path(out))
    record_plan(tasks, out)
    left = [task for task in tasks if not task.is_finished() and not task.is_training()]
    scripts: dict[Path, str] = {}
    for first in range(0, len(left), MOST_TASKS):
        part = left[first : first + MOST_TASKS]
        values = {
            "last_task": str(len(part) - 1),
            "log": f'"{logs.replace("%", "%%")}/%A_%a.txt"',
            "python": shlex.quote(sys.executable),
            "select_run": _selection(part),
        }
        scripts[folder / f"array-{len(scripts) + 1}.sbatch"] = _filled(template, values)
    if found := re.search("[\r\ud800-\udfff]", "".join(scripts.values())):
        raise UsageError(f"sbatch cannot read a script with {found[0]!r} in it. Remove that from the settings or path.")
    try:
        Path(logs).mkdir(parents=True, exist_ok=True)
        if not template_path(out).exists():
            write_text(template_path(out), template)
        for earlier in folder.glob("array-*.sbatch"):
            if re.fullmatch(r"array-\d+", earlier.stem):
                earlier.unlink()
        for path, script in scripts.items():
            write_text(path, script)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}. Free some space or fix access.") from error
    return list(scripts)


def _read_template(path: Path) -> str:
    source = path if path.exists() else resources.files("ppo_db.studies") / path.name
    try:
        template = source.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"cannot read {path} ({error}). Save it as UTF-8, or delete it for a new one.") from error
    for placeholder in _REQUIRED:
        if placeholder not in template:
            raise UsageError(f"{path} lacks {placeholder}. Put it back, or delete the file for a new one.")
    return template


def _filled(template: str, values: dict[str, str]) -> str:
    """In one pass, so that a user's comment is never taken for a placeholder."""
    return re.sub(r"\{\{(\w+)\}\}", lambda found: values.get(found[1], found[0]), template)


def _selection(tasks: Sequence[Task]) -> str:
    lines = [
        "# Written by ppo-db sweep, which replaces this file. Edit template.sbatch instead.",
        f"cd {shlex.quote(str(Path.cwd()))}",
        'case "${SLURM_ARRAY_TASK_ID:?submit this file with sbatch}" in',
        *(f"  {i}) set -- {shlex.join(task.train_arguments())} ;;" for i, task in enumerate(tasks)),
        '  *) echo "This array has no task $SLURM_ARRAY_TASK_ID." >&2; exit 2 ;;',
        "esac",
    ]
    return "\n".join(lines)
