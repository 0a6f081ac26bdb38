"""`ppo-db benchmark`"""

import argparse
import json
import sys
from statistics import fmean
from typing import Any

from ppo_db.cli.flags import add_flags, add_unknown_flags, given_flags
from ppo_db.config.fields import Count, Settings

__all__ = ["add_arguments", "add_unknown_flags", "run"]


class BenchmarkSettings(Settings):
    """Benchmark"""

    updates: Count = 2
    """How many updates to time, after a first one that warms up."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Add any flags of ppo-db train to time that run. Without them, it times the default on Breakout."
    parser.add_argument("--json", action="store_true", help="Print JSON instead of text.")
    add_flags(parser, BenchmarkSettings)


def _text(result: dict[str, Any]) -> str:
    machine, (before, after) = result["hardware"], result["matmul_gflops"]
    phases = ", ".join(f"{phase} {seconds:.2f}" for phase, seconds in result["phase_seconds"].items())
    share = f", a share of {result['share']:.2f} of that rate (the paper's code: 0.24)" if result["share"] else ""
    return "\n".join(
        [
            *result["run"],
            f"Machine  {machine['cpus']} CPU(s) of {machine['cpu']}, {machine['memory_gb']:.0f} GB; "
            f"matrix multiply {before:.0f} GFLOP/s before and {after:.0f} after",
            f"Speed    {result['steps_per_second']:,.0f} steps/s{share}",
            f"Seconds  {result['update_seconds']:.2f} per update ({phases}); "
            f"start-up {result['start_up_seconds']:.1f}; checkpoint {result['checkpoint_seconds']:.2f}",
            f"Memory   {result['peak_memory_gb']:.2f} GB at its peak, over all processes",
        ]
    )


def run(arguments: argparse.Namespace) -> None:
    from ppo_db.diagnostics import benchmark, probes

    settings = {name: value for name, value in vars(arguments).items() if name not in ("json", "updates")}
    updates = given_flags(arguments, BenchmarkSettings).updates
    config = benchmark.timed_config(updates, 1, **settings)
    print(f"Timing {1 + updates} updates. Keep the machine idle.", file=sys.stderr)
    before = probes.ask(probes.matmul_rate)
    result = benchmark.time_training(config)
    result |= {"matmul_gflops": [before, probes.ask(probes.matmul_rate)], "hardware": benchmark.hardware()}
    result["share"] = benchmark.share(config, result["steps_per_second"], fmean(result["matmul_gflops"]))
    print(json.dumps(result, indent=2) if arguments.json else _text(result))
