"""Runs the source of any commit with the libraries that are installed now."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def check_out(commit: str, tree: Path) -> None:
    archive = subprocess.run(["git", "archive", "--end-of-options", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        sys.exit(f"cannot check out {commit}: {archive.stderr.decode().strip()}. Give a commit that git log shows.")
    tree.mkdir()
    subprocess.run(["tar", "-x", "-C", tree], input=archive.stdout, check=True)


def python_path(tree: Path) -> str:
    return os.pathsep.join(str(tree / part) for part in ("", "envs", "rollouts"))
