"""The arguments that several commands share, and the checks of their output files."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ppo_db.analysis.text import printable, whole_number
from ppo_db.errors import UsageError


def at_least(least: int, most: int | None = None) -> Callable[[str], int]:
    """Returns an argparse type for a whole number, which may be written as 1000, 1_000 or 1e3."""

    def parse(text: str) -> int:
        number = whole_number(text)
        if number is None or number < least:
            limit = "" if most is None else f" and at most {most:,}"
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}{limit}")
        if most is not None and number > most:
            raise argparse.ArgumentTypeError(f"{text} is above the limit of {most:,}")
        return number

    return parse


def add_folders(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", metavar="DIR", help="A run folder, or any folder above runs.")


def add_naming(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--label", action="append", default=[], metavar="NAME=TEXT", help="Rename a method or game. May be repeated."
    )
    parser.add_argument(
        "--order", action="append", default=[], metavar="A,B", help="List these methods or games first."
    )


def print_notes(notes: Iterable[str]) -> None:
    """Prints to standard error, so that the notes do not mix with a table or JSON on standard output."""
    for note in notes:
        print(f"Note: {printable(note)}", file=sys.stderr)


def output_path(name: str | Path, *suffixes: str) -> Path:
    """Checks that an output file can be written, before any work is done."""
    path = Path(name).expanduser()
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"cannot tell what to write to {path}. End --out in {' or '.join(suffixes)}.")
    if os.path.isdir(path):  # noqa: PTH112
        raise UsageError(f"cannot write {path}: it is a folder. Change --out.")
    require_writable(path)
    return path


def new_folder(name: str) -> Path:
    """Returns the path of a folder to write. It refuses one that holds files or cannot be written."""
    path = Path(name).expanduser().resolve()
    if os.path.lexists(path) and not (path.is_dir() and not any(path.iterdir())):
        raise UsageError(f"{name} already exists, and is not an empty folder. Choose another --out.")
    require_writable(path)
    return path


def require_writable(path: Path) -> None:
    nearest = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"cannot write {path}: it is not in a folder that can be written. Change --out.")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Makes the folder of `path`, and turns a failure to write into a message."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}. Free some space, or change --out.") from error
