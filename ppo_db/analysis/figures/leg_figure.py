"""Draws how far back the start of each leg of a route has moved during training."""

import itertools

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ppo_db.analysis.figures.rendering import Drawing, render
from ppo_db.analysis.reading.logged_run import Run

LEG_COLUMNS = ("leg_*",)


def draw_legs(run: Run) -> Drawing:
    """Each leg is a band of the route. It is shaded from its reward back to its start."""

    def make_figure() -> Figure:
        figure = Figure(figsize=(6, 3), layout="constrained")
        axes, steps, ends = figure.subplots(), run.column("tcount"), run.route["leg_ends"]
        for number, (first, end) in enumerate(itertools.pairwise([0, *ends]), 1):
            start = end - run.column(f"leg_{number}_learned") * (end - first)
            axes.fill_between(steps, start, end, color=f"C{(number - 1) % 10}", alpha=0.6, linewidth=0)
            axes.axhline(end, color="black", linewidth=0.6)
        axes.set(xlabel="steps, with those that found the route", ylabel="step of the route", ylim=(0, 1.01 * ends[-1]))
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(False)
        return figure

    return render(make_figure, "png", 130)
