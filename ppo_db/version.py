"""Which ppo-db this is: its version and, where that is known, its commit."""

import contextlib
import json
import subprocess
from importlib import metadata
from pathlib import Path

__version__ = "0.2.0"


def commit() -> str | None:
    """The commit of a clone, with `-dirty` if its files were changed, or the one that pip installed from a git URL."""
    root = Path(__file__).resolve().parent.parent
    with contextlib.suppress(OSError, subprocess.SubprocessError, metadata.PackageNotFoundError, KeyError):
        if (root / ".git").exists():
            describe = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
            return subprocess.run(describe, cwd=root, capture_output=True, text=True, check=True).stdout.strip()
        origin = json.loads(metadata.distribution("ppo-db").read_text("direct_url.json") or "{}")
        return origin["vcs_info"]["commit_id"][:12]
    return None
