"""`ppo-db audit`"""

import argparse
import json
from typing import Any, Literal

from pydantic import Field

from ppo_db.cli.flags import add_flags, given_flags
from ppo_db.config.fields import Count, Settings, Whole


class AuditSettings(Settings):
    """Audit"""

    noise: Literal["box", "pixel"] = "box"
    """The noise to draw."""
    episodes: Count = Field(10, ge=2)
    """Clean episodes of uniform play, which all the runs share."""
    steps: Count = 200
    """Cut each episode after this many steps."""
    draws: Count = Field(8, ge=2, le=1000)
    """How often the noise of every frame is drawn."""
    seed: Whole = 0
    """Fixes episodes, noise and bootstrap."""
    trust: bool = False
    """Let the run folders run Python code that lies inside them."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="DIR", help="Run folders of one Atari game.")
    parser.add_argument("--json", action="store_true", help="Print JSON.")
    add_flags(parser, AuditSettings)


def _interval(figure: dict[str, Any]) -> str:
    if figure["value"] is None:
        return "undefined: the bonus is constant"
    return f"{figure['value']:.3g}" + ("" if figure["low"] is None else f" [{figure['low']:.3g}, {figure['high']:.3g}]")


def run(arguments: argparse.Namespace) -> None:
    settings = given_flags(arguments, AuditSettings)
    from ppo_db.audit.auditor import audit_runs

    results = audit_runs(arguments.runs, **settings.model_dump())
    if arguments.json:
        print(json.dumps(list(results), indent=2))
        return
    for result in results:
        print(
            f"{result['run']}: {result['bonus']}, trained {result['variant']} for {result['steps']:,} steps\n"
            f"  noise share       {_interval(result['noise_share'])}\n"
            f"  mean shift        {_interval(result['mean_shift'])}, from a clean mean of {result['clean_mean']:.3g}\n"
            f"  rank correlation  {_interval(result['rank_correlation'])}",
            flush=True,
        )
    print(
        f"{settings.draws} draws of {settings.noise} noise on {result['transitions']:,} transitions; "
        f"95% intervals over {settings.episodes} episodes."
    )
