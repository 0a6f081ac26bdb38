"""Measures how much of its gain over random play each method keeps under noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppo_db.analysis.reading.logged_run import Run, differ_in_length
from ppo_db.analysis.results.aggregates import reference_scores
from ppo_db.analysis.results.audits import read_audits
from ppo_db.analysis.results.comparison import Cell, Comparison

_AUDITED_NOISES = ("pixel", "box")


class MethodUnderNoise(NamedTuple):
    method: str
    clean_gains: np.ndarray  # Each finished seed's final score, less that of random play
    noisy_gains: np.ndarray
    noise_shares: np.ndarray  # From the audits of the seeds that trained with the noise
    marks: list[str]

    @property
    def kept(self) -> float | None:
        """The share of the mean clean gain that remains, or None if there was no gain to keep."""
        if not (self.clean_gains.size and self.noisy_gains.size and self.clean_gains.mean() > 0):
            return None
        return float(self.noisy_gains.mean() / self.clean_gains.mean())


class GameUnderNoise(NamedTuple):
    game: str
    variant: str
    random: float
    is_published: bool  # The random score comes from the literature, and not from one of the runs.
    methods: list[MethodUnderNoise]


def under_noise(runs: Sequence[Run]) -> list[GameUnderNoise]:
    """Has an entry for each noisy variant of a game in which some method has also trained clean."""
    comparison, results = Comparison([run for run in runs if not run.is_search]), []
    for game, variant in comparison.tasks:
        random, is_published = _random_score(comparison, game, variant)
        if variant == "clean" or random is None:
            continue
        methods = []
        for method in comparison.methods:
            clean, noisy = (comparison.cells.get((game, name, method)) for name in ("clean", variant))
            if clean and noisy and not noisy.is_random_play:
                methods.append(_method(method, clean, noisy, random))
        if methods:
            results.append(GameUnderNoise(game, variant, random, is_published, methods))
    return results


def _random_score(comparison: Comparison, game: str, variant: str) -> tuple[float | None, bool]:
    """Returns the score of random play, and whether it is a published one."""
    for name in ("clean", variant):
        for method in comparison.methods:
            cell = comparison.cells.get((game, name, method))
            if cell and cell.is_random_play and cell.mean is not None:
                return cell.mean, False
    published = reference_scores().get(game)
    return published.random if published else None, True


def _method(method: str, clean: Cell, noisy: Cell, random: float) -> MethodUnderNoise:
    marks = clean.marks + noisy.marks
    if differ_in_length(clean.learners + noisy.learners):
        marks.append("unequal lengths")
    if (clean.scores <= random).any():  # A share of next to nothing can be any number.
        marks.append("a clean seed gains nothing")
    shares = [share for run in noisy.learners if (share := _noise_share(run, marks)) is not None]
    if 0 < len(shares) < len(noisy.learners):
        marks.append(f"{len(noisy.learners) - len(shares)} without a noise share")
    gains = clean.scores - random, noisy.scores - random
    return MethodUnderNoise(method, *gains, np.array(shares), list(dict.fromkeys(marks)))


def _noise_share(run: Run, notes: list[str]) -> float | None:
    """Takes only an audit of the run's last model, with the noise that it trained on."""
    noise = next((name for name in _AUDITED_NOISES if name in run.variant.split("+")), None)
    for audit in read_audits(run, notes):
        if audit.noise == noise and audit.steps == run.steps and audit.noise_share:
            return audit.noise_share.value
    return None
