"""Reads the results that `ppo-db audit` has stored in run folders."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.results.aggregates import Estimate
from ppo_db.migrations import check_format

DAMAGE = (OSError, ValueError, KeyError, TypeError)
"""What reading a damaged or edited file may raise."""


class NoiseResponse(NamedTuple):
    noise_share: Estimate | None
    position_r2: float | None  # On noisy screens
    noise_r2: float | None


class Audit(NamedTuple):
    run: Run
    noise: str
    steps: int
    transitions: int
    trial: str  # It is equal for audits of one game that met the same episodes and the same noise.
    clean_mean: float | None
    mean_shift: Estimate | None
    rank_correlation: Estimate | None
    trained: NoiseResponse
    untrained: NoiseResponse  # The control


def read_audits(run: Run, notes: list[str]) -> Iterator[Audit]:
    """Yields the run's audit for each kind of noise. A file that cannot be read is left out, and joins `notes`."""
    for path in sorted(run.folder.path.glob(run.folder.audit("*").name)):
        try:
            yield _read(run, path)
        except DAMAGE as error:
            notes.append(f"{path} is left out, since it cannot be read ({error}).")


def _read(run: Run, path: Path) -> Audit:
    stored = json.loads(path.read_bytes())
    check_format(stored["format"], path)
    return Audit(
        run=run,
        noise=str(stored["noise"]),
        steps=int(stored["steps"]),
        transitions=int(stored["transitions"]),
        trial=str([stored.get(name) for name in ("transitions", "episodes", "draws", "seed")]),
        clean_mean=_optional(stored["clean_mean"]),
        mean_shift=_estimate(stored["mean_shift"]),
        rank_correlation=_estimate(stored["rank_correlation"]),
        trained=_response(stored),
        untrained=_response(stored.get("untrained", {"noise_share": None})),
    )


def _response(model: dict[str, Any]) -> NoiseResponse:
    probes = model.get("probes")
    return NoiseResponse(
        noise_share=_estimate(model["noise_share"]),
        position_r2=_optional(probes["position_noisy"]["r2"]) if probes else None,
        noise_r2=_optional(probes["noise"]["r2"]) if probes else None,
    )


def _estimate(figure: dict[str, Any] | None) -> Estimate | None:
    if figure is None or figure["value"] is None:
        return None
    return Estimate(float(figure["value"]), _optional(figure["low"]), _optional(figure["high"]))


def _optional(value: Any) -> float | None:
    return None if value is None else float(value)
