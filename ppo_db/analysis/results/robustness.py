"""Measures how much of its gain over random play each method keeps under noise."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppo_db.analysis.reading.logged_run import Run, differ_in_length
from ppo_db.analysis.reading.methods import TUNED_PER_GAME
from ppo_db.analysis.reading.protocols import MIXED_PROTOCOLS
from ppo_db.analysis.results.aggregates import reference_scores
from ppo_db.analysis.results.audits import Audit, read_audits
from ppo_db.analysis.results.comparison import Cell, Comparison
from ppo_db.analysis.text import compact

_NO_RUNS = Cell(np.zeros(0), ["no runs"], False, [], "")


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
    calm_variant: str  # What `variant` is compared with: `clean`, or `sticky` for runs that all have sticky actions
    random: float
    is_published: bool  # The random score comes from the literature, and not from one of the runs.
    methods: list[MethodUnderNoise]


def under_noise(runs: Sequence[Run]) -> list[GameUnderNoise]:
    """Has an entry for each noisy variant of a game in which some method has also trained without that noise."""
    comparison, results = Comparison([run for run in runs if not run.is_search]), []
    for game, variant in comparison.tasks:
        calm = "sticky" if variant.endswith("+sticky") and (game, "sticky") in comparison.tasks else "clean"
        random, is_published = _random_score(comparison, game, (calm, variant))
        pairs = {
            method: (comparison.cells.get((game, calm, method)), comparison.cells.get((game, variant, method)))
            for method in comparison.methods
        }
        learners = {
            method: (clean or _NO_RUNS, noisy or _NO_RUNS)
            for method, (clean, noisy) in pairs.items()
            if (cell := clean or noisy) and not cell.is_random_play
        }
        if variant != calm and random is not None and any(all(pairs[method]) for method in learners):
            results.append(GameUnderNoise(game, variant, calm, random, is_published, list(_rows(learners, random))))
    return results


def _random_score(comparison: Comparison, game: str, variants: Sequence[str]) -> tuple[float | None, bool]:
    """Returns the score of random play under the learners' rules, and whether it is a published one."""
    for variant, method in itertools.product(variants, comparison.methods):
        cell = comparison.cells.get((game, variant, method))
        if cell and cell.is_random_play and cell.mean is not None and MIXED_PROTOCOLS not in cell.marks:
            return cell.mean, False
    published = reference_scores().get(game)
    return published.random if published else None, True


def _rows(learners: dict[str, tuple[Cell, Cell]], random: float) -> Iterator[MethodUnderNoise]:
    unreadable: dict[str, list[str]] = {method: [] for method in learners}
    audits = {
        method: [_last_audit(run, unreadable[method]) for run in noisy.learners if _can_be_audited(run)]
        for method, (_, noisy) in learners.items()
    }
    audits_differ = len({audit.trial for found in audits.values() for audit in found if audit}) > 1
    lengths_differ = differ_in_length(run for pair in learners.values() for cell in pair for run in cell.learners)

    for method, (clean, noisy) in learners.items():
        runs, marks = clean.learners + noisy.learners, _marks_by_side(clean, noisy) + unreadable[method]
        shares = [share.value for audit in audits[method] if audit and (share := audit.trained.noise_share)]
        if lengths_differ and runs:
            lengths = dict.fromkeys(map(compact, sorted(run.steps for run in runs)))
            marks.append(f"unequal lengths ({' and '.join(lengths)} steps here)")
        if len({tuple(map(run.settings.get, TUNED_PER_GAME)) for run in runs}) > 1:
            marks.append("other loss weights under noise")
        if (clean.scores <= random).any():  # A share of next to nothing can be any number.
            marks.append("a clean seed gains nothing")
        if unaudited := audits[method].count(None):
            marks.append(f"{unaudited} not audited")
        if audits_differ and shares:
            marks.append("audits with different settings")
        yield MethodUnderNoise(method, clean.scores - random, noisy.scores - random, np.array(shares), marks)


def _marks_by_side(clean: Cell, noisy: Cell) -> list[str]:
    """Says to which side a mark belongs, unless it holds for both and counts nothing."""
    shared = [mark for mark in clean.marks if mark in noisy.marks and not mark[0].isdigit()]
    sides = {"clean": clean, "noisy": noisy}
    return shared + [f"{side}: {mark}" for side, cell in sides.items() for mark in cell.marks if mark not in shared]


def _screen_noise(run: Run) -> str | None:
    return next((name for name in ("pixel", "box") if name in run.variant.split("+")), None)


def _can_be_audited(run: Run) -> bool:
    return bool(_screen_noise(run)) and run.settings.get("bonus", "none") != "none"


def _last_audit(run: Run, notes: list[str]) -> Audit | None:
    """Takes only an audit of the run's last model, with the noise that it trained on."""
    wanted = _screen_noise(run), run.steps
    return next((audit for audit in read_audits(run, notes) if (audit.noise, audit.steps) == wanted), None)
