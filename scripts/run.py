"""Stands where the paper's code has its entry point. `python scripts/run.py FLAGS` is `ppo-db train FLAGS`."""

import sys

from ppo_db.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
