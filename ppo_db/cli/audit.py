"""`ppo-db audit`"""

import argparse
import json
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from ppo_db.cli.flags import add_flags, given_flags
from ppo_db.cli.options import print_notes
from ppo_db.config.fields import Count, Settings, Whole
from ppo_db.errors import UsageError
from ppo_db.storage.folder import RunFolder

_USED_FROM = 0.01


class AuditSettings(Settings):
    """Audit"""

    noise: Literal["box", "pixel"] = "box"
    """Where to add noise: in boxes at random places on the screen, or on every black pixel."""
    episodes: Count = Field(10, ge=2)
    """How many episodes to play with random actions. Every run's bonus is computed on the same ones."""
    steps: Count = 200
    """Cut each episode short after this many steps."""
    draws: Count = Field(8, ge=2, le=1000)
    """How many times each episode is scored with newly drawn noise."""
    seed: Whole = 0
    """The seed of the episodes, the noise and the bootstrap intervals."""
    history: bool = False
    """Also audit each earlier model that the run kept with --save_period, and draw curves over them."""
    trust: bool = False
    """Run the Python code that someone else's runs name."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The noise share is the fraction of the bonus's variance that noise causes: 0 if it ignores noise."
    text = "Runs that played the same Atari game, or a folder above them, whose finished runs with a bonus are audited."
    parser.add_argument("runs", nargs="+", metavar="RUN", help=text)
    parser.add_argument("--json", action="store_true", help="Print JSON instead of text.")
    add_flags(parser, AuditSettings)


def _interval(figure: dict[str, Any]) -> str:
    if figure["value"] is None:
        return "undefined: the bonus is constant"
    return f"{figure['value']:.3g}" + ("" if figure["low"] is None else f" [{figure['low']:.3g}, {figure['high']:.3g}]")


def _latent_lines(result: dict[str, Any]) -> Iterator[str]:
    from ppo_db.audit.picture import PROBE_LABELS

    for name, by_dimension in (result["kl"] or {}).items():
        used = sum(kl > _USED_FROM for kl in by_dimension)
        dimensions = f"{used} of {len(by_dimension)} dimensions hold over {_USED_FROM}"
        yield f"  KL, {name:<14}{sum(by_dimension):.3g} nats; {dimensions}"
    for name, probe in (result["probes"] or {}).items():
        found = "not measured: the player's position is unknown in this game, or did not change"
        if probe["r2"] is not None:
            controls = f"{result['untrained']['probes'][name]['r2']:z.2f} untrained, {probe['shuffled']:z.2f} shuffled"
            found = f"R² {probe['r2']:z.2f} of a linear probe; {controls}"
        yield f"  {PROBE_LABELS[name]:<18}{found}"


def _runs_in(paths: list[str]) -> Iterator[str]:
    """A run that is named stays, so that the audit can say what is wrong with it. A study's are sifted."""
    from ppo_db.analysis.reading.loading import read_runs

    for path in paths:
        if RunFolder(path).holds_run():
            yield path
            continue
        runs = [run for run in read_runs([path], ()) if run.folder.holds_run() and run.settings.get("bonus") != "none"]
        finished = [run for run in runs if run.state == "finished" and not run.is_search]
        if not finished:
            raise UsageError(f"{path} holds no finished run with a policy and a bonus. Wait for one, or name a run.")
        print_notes(f"{run.name} is left out, since it is {run.state}." for run in runs if run.state != "finished")
        yield from (str(run.folder.path) for run in finished)


def run(arguments: argparse.Namespace) -> None:
    settings = given_flags(arguments, AuditSettings)
    from ppo_db.audit.auditor import audit_runs
    from ppo_db.audit.figures import FEWEST_FOR_INTERVALS

    results = audit_runs(list(_runs_in(arguments.runs)), **settings.model_dump())
    if arguments.json:
        print(json.dumps(list(results), indent=2))
        return
    for result in results:
        print(
            f"{result['run']}: {result['bonus']}, trained on {result['variant']} for {result['steps']:,} steps\n"
            f"  noise share       {_interval(result['noise_share'])}\n"
            f"    untrained       {_interval(result['untrained']['noise_share'])}\n"
            f"  mean shift        {_interval(result['mean_shift'])}, from a clean mean of {result['clean_mean']:.3g}\n"
            f"  rank correlation  {_interval(result['rank_correlation'])}",
            *_latent_lines(result),
            *([f"  picture           {result['picture']}"] if result["picture"] else []),
            sep="\n",
            flush=True,
        )
    intervals = f"95% intervals over {settings.episodes} episodes"
    if settings.episodes < FEWEST_FOR_INTERVALS:
        intervals = f"intervals need at least {FEWEST_FOR_INTERVALS} episodes"
    print(f"{settings.draws} draws of {settings.noise} noise on {result['transitions']:,} transitions; {intervals}.")
