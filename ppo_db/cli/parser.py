"""The argument parser that all commands use, and their exit statuses."""

import argparse
import re
from typing import NoReturn

from ppo_db.errors import UsageError

FAILED, BAD_INPUT, STOPPED, INTERRUPTED = 1, 2, 75, 130


class _Help(argparse.HelpFormatter):
    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """A text that has line breaks of its own keeps them."""
        return text if "\n" in text else super()._fill_text(text, width, indent)


class Parser(argparse.ArgumentParser):
    """Raises UsageError for a wrong command line, instead of ending the process."""

    def __init__(self, prog: str, description: str) -> None:
        super().__init__(prog, description=description, allow_abbrev=False, formatter_class=_Help)
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")  # So that -1e-4 is a value, and not a flag.

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")
