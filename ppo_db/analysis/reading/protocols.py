"""Says under which protocols runs were played, and marks those whose scores cannot be compared."""

from collections.abc import Hashable, Sequence

from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.reading.methods import contest_of, grouped
from ppo_db.analysis.text import listed
from ppo_db.config.protocols import Protocol

MIXED_PROTOCOLS = "mixed protocols"


def mark_mixtures(runs: Sequence[Run]) -> None:
    """Marks the runs on a game whose rivals played by other rules. Random play alone does not mark the others."""
    for rivals in grouped((run for run in runs if run.protocol), contest_of).values():
        of_learners = {_rules_of(run) for run in rivals if not run.is_random_play}
        for run in rivals:
            if of_learners - {_rules_of(run)}:
                run.caveats[MIXED_PROTOCOLS] = "Other runs on its game were played by other rules."


def _rules_of(run: Run) -> Hashable:
    """Scores under one named protocol are comparable, even if only some agents have FIRE pressed for them."""
    name = run.evaluation.get("protocol", "custom") if run.evaluation else Protocol.of(run.settings).name()
    return run.protocol if name == "custom" else (name, run.settings.get("mode"), run.settings.get("difficulty"))


def protocol_notes(runs: Sequence[Run]) -> list[str]:
    """Returns the sentence of each protocol. If there are several, each is preceded by the runs that it applies to."""
    groups = grouped((run for run in runs if run.protocol), lambda run: run.protocol)
    games = {run.game for members in groups.values() for run in members}
    if unknown := [run for run in runs if run.game in games and run.is_peer]:
        groups["The protocol is not recorded."] = unknown
    if len(groups) < 2:
        return list(groups)
    notes = []
    for sentence, members in groups.items():
        others = [run for other, group in groups.items() if other != sentence for run in group]
        notes.append(f"{listed(_names_of(members, others), 8)}: {sentence}")
    return notes


def _names_of(runs: Sequence[Run], others: Sequence[Run]) -> list[str]:
    """Names runs by the fewest labels that tell them from the others."""
    for fields in (["variant"], ["game"], ["method"], ["game", "variant", "method"], ["name"]):
        own, theirs = ([" ".join(getattr(run, field) for field in fields) for run in group] for group in (runs, others))
        if set(own).isdisjoint(theirs):
            break
    return list(dict.fromkeys(own))
