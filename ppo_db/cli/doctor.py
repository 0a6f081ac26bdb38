"""`ppo-db doctor`"""

import argparse

from ppo_db.cli.parser import FAILED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Each check ends in ok, note or problem. Only a problem makes the exit status 1."


def run(arguments: argparse.Namespace) -> int:
    from ppo_db.diagnostics.doctor import CHECKS

    levels = []
    for name, check in CHECKS.items():
        level, found, fix = check()
        print(f"{level:<8} {name:<14} {found}" + (f"\n{'':<23} {fix}" if fix else ""), flush=True)
        levels.append(level)
    return FAILED if "problem" in levels else 0
