"""Draws an audit: the pixels that move the bonus, the KL of each latent dimension, and curves over saved models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import EngFormatter

from ppo_db.analysis.figures.rendering import render
from ppo_db.audit.probes import PROBES
from ppo_db.audit.saliency import Saliency

PROBE_LABELS = dict(zip(PROBES, ("position, clean", "position, noisy", "the noise"), strict=True))


def draw_audit(result: dict[str, Any], examples: Sequence[Saliency]) -> bytes:
    """Returns a PNG. It has only the panels for which `result` has figures."""
    history = result.get("history", [])
    drawers = [
        *([_draw_kl] if result["kl"] else []),
        *([_draw_share] if history else []),
        *([_draw_probes] if history and result["probes"] else []),
    ]
    heights = [2.5] * bool(examples) + [2.5] * bool(drawers)

    def make_figure() -> Figure:
        figure = Figure(figsize=(9, sum(heights)), layout="constrained")
        rows = figure.subfigures(len(heights), squeeze=False)[:, 0]
        if examples:
            _draw_pixels(rows[0], examples)
        for number, drawer in enumerate(drawers, 1):
            drawer(rows[-1].add_subplot(1, len(drawers), number), result)
        return figure

    return render(make_figure, "png", 130).data


def _draw_pixels(figure: SubFigure, examples: Sequence[Saliency]) -> None:
    most = max(example.changes.max() for example in examples) or 1.0
    panels = figure.subplots(1, len(examples))
    for axes, (frames, changes) in zip(panels, examples, strict=True):
        axes.imshow(frames.max(axis=0), cmap="gray", vmin=0, vmax=255, extent=(0, 1, 0, 1))
        heat = axes.imshow(changes, cmap="autumn_r", vmin=0, vmax=most, alpha=0.8 * changes / most, extent=(0, 1, 0, 1))
        axes.set_axis_off()
    figure.colorbar(heat, ax=panels, label="change of the bonus", shrink=0.8)
    figure.suptitle("How far the bonus moves when a patch is emptied. Each picture overlays a step's five frames.")


def _draw_kl(axes: Axes, result: dict[str, Any]) -> None:
    for name, by_dimension in result["kl"].items():
        axes.plot(np.arange(len(by_dimension)) + 1, sorted(by_dimension, reverse=True), label=name)
    axes.set(title="The KL of each dimension", xlabel="dimensions, largest first", ylabel="nats")
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)


def _draw_share(axes: Axes, result: dict[str, Any]) -> None:
    steps = [model["steps"] for model in result["history"]]
    shares = [model["noise_share"] for model in result["history"]]
    value, low, high = (np.array([share[part] for share in shares], float) for part in ("value", "low", "high"))
    axes.plot(steps, value, marker=".")
    axes.fill_between(steps, low, high, alpha=0.2, linewidth=0)
    axes.set(title="The bonus's noise share", xlabel="steps", ylim=(0, 1.1))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_probes(axes: Axes, result: dict[str, Any]) -> None:
    steps = [model["steps"] for model in result["history"]]
    for name, label in PROBE_LABELS.items():
        if result["probes"][name]["r2"] is not None:
            axes.plot(steps, [model["probes"][name]["r2"] for model in result["history"]], marker=".", label=label)
    axes.set(title="What the latent holds", xlabel="steps", ylabel="R² of a linear probe", ylim=(-0.1, 1.02))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(frameon=False)
