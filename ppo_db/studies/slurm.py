"""Writes a study's unfinished runs as Slurm job arrays."""

import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from ppo_db.errors import UsageError
from ppo_db.storage.atomic import write_text
from ppo_db.studies.tasks import Task, record_plan

MOST_TASKS = 1001
"""Slurm's default MaxArraySize, which allows the indices 0 to 1000."""
_GPU_REQUEST = re.compile(r"^#SBATCH\s[^#\n]*(--gres[= ]\S*gpu|--gpus|-G\b)", re.MULTILINE)


def write_arrays(tasks: Sequence[Task], out: Path) -> str:
    """Writes the scripts to `out`/slurm, and returns text that tells the user how to submit them."""
    folder = out / "slurm"
    template_path, logs = folder / "template.sbatch", str(folder.absolute() / "logs")
    if re.search(r"""["\\]""", logs) or not logs.isprintable():
        raise UsageError(f"Slurm cannot log to {logs!r}. Choose an --out with no quote, backslash or line end in it.")
    template = _read_template(template_path)
    record_plan(tasks, out)
    left = [task for task in tasks if not task.is_finished() and not task.is_training()]
    scripts = {
        folder / f"array-{number}.sbatch": _script(template, array, logs)
        for number, array in enumerate(_arrays(left), start=1)
    }
    Path(logs).mkdir(parents=True, exist_ok=True)
    if not template_path.exists():
        write_text(template_path, template)
    for earlier in folder.glob("array-*.sbatch"):
        if re.fullmatch(r"array-\d+", earlier.stem):
            earlier.unlink()
    for path, script in scripts.items():
        write_text(path, script)
    if not scripts:
        return "No run is left to submit: each has finished or is training."
    commands = "".join(f"\n  sbatch {shlex.quote(str(path))}" for path in scripts)
    advice = f"To change partition, time or modules, edit {template_path} and run this again. Submit with:{commands}"
    if on_gpus := sum(map(_needs_gpu, left)):
        return f"{on_gpus:,} of {len(left):,} tasks request a GPU. To train on CPUs, add --set device=cpu.\n{advice}"
    return advice


def _needs_gpu(task: Task) -> bool:
    config = task.config
    return config.device == "gpu" or (
        config.device == "auto" and config.env_kind == "atari" and config.algorithm.learns
    )


def _arrays(tasks: Sequence[Task]) -> Iterator[list[Task]]:
    """Divides the tasks into arrays. All tasks of an array get the same resources, so those with a GPU go apart."""
    for needs_gpu in (True, False):
        alike = [task for task in tasks if _needs_gpu(task) == needs_gpu]
        yield from (alike[first : first + MOST_TASKS] for first in range(0, len(alike), MOST_TASKS))


def _read_template(path: Path) -> str:
    """Reads the study's own template if it has one, or else the one that comes with ppo-db."""
    try:
        template = (path if path.exists() else Path(__file__).with_name(path.name)).read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"cannot read {path} ({error}). Save it as UTF-8, or delete it for a new one.") from error
    for placeholder in ("{{last_task}}", "{{select_run}}"):
        if placeholder not in template:
            raise UsageError(f"{path} lacks {placeholder}. Put it back, or delete the file for a new one.")
    return template


def _script(template: str, tasks: Sequence[Task], logs: str) -> str:
    """Fills in the template. A script holds its runs' arguments, so writing new ones cannot change queued jobs."""
    device = ["--device=gpu"] if _needs_gpu(tasks[0]) else []  # Without a GPU, the task then fails and does not crawl.
    if device and not _GPU_REQUEST.search(template):
        template = template.replace("\n", "\n#SBATCH --gres=gpu:1\n", 1)
    selection = [
        "# Written by ppo-db sweep, which replaces this file. Edit template.sbatch instead.",
        f"cd {shlex.quote(str(Path.cwd()))}",
        'case "${SLURM_ARRAY_TASK_ID:?submit this file with sbatch}" in',
        *(f"  {i}) set -- {shlex.join(task.train_arguments() + device)} ;;" for i, task in enumerate(tasks)),
        '  *) echo "This array has no task $SLURM_ARRAY_TASK_ID." >&2; exit 2 ;;',
        "esac",
    ]
    values = {
        "last_task": str(len(tasks) - 1),
        "log": f'"{logs.replace("%", "%%")}/%A_%a.txt"',
        "python": shlex.quote(sys.executable),
        "select_run": "\n".join(selection),
    }
    # All placeholders are replaced in one pass, so that text in a run's settings is never taken for one.
    script = re.sub(r"\{\{(\w+)\}\}", lambda found: values.get(found[1], found[0]), template)
    if found := re.search("[\r\ud800-\udfff]", script):
        raise UsageError(f"sbatch cannot read a script with {found[0]!r} in it. Remove that from the settings or path.")
    return script
