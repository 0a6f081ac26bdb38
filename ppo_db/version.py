"""The versions on which a run's exact results depend: those of ppo-db and of its libraries."""

import contextlib
import json
import platform
import subprocess
from importlib import metadata
from pathlib import Path

__version__ = "0.2.0"

_LIBRARIES = ("tensorflow", "numpy", "ale-py", "gymnasium", "pillow", "opencv-python-headless")
_GPU_LIBRARIES = ("nvidia-cudnn-cu12", "nvidia-cublas-cu12")


def versions() -> dict[str, str]:
    found = {"ppo-db": __version__, "python": platform.python_version()}
    for name in _LIBRARIES + _GPU_LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):  # A package of another name may provide it.
            found[name] = metadata.version(name)
    return found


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
