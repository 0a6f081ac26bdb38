"""Lets tables show the scores that `ppo-db eval` has stored, in place of those from training."""

from collections.abc import Sequence

from ppo_db.analysis.reading.logged_run import FROM_STORED_STATE, Run
from ppo_db.config.aids import EXPLANATIONS, STORED_START
from ppo_db.errors import UsageError, suggest
from ppo_db.storage.evaluations import evaluation_names, read_evaluation


def use_evaluations(runs: Sequence[Run], name: str) -> None:
    """Gives each run the score, game, variant and protocol of its evaluation. An earlier model's is ignored."""
    known = sorted({found for run in runs for found in evaluation_names(run.folder)})
    if name not in known:
        hint = suggest(name, known) if known else "Run ppo-db eval on the study's folder first."
        hint = hint if runs else "A search has no policy to evaluate. Leave --evaluation out."
        raise UsageError(f"no run has the evaluation {name!r}. {hint}")
    for run in runs:
        stored = read_evaluation(run.folder.evaluation(name))
        run.evaluation = stored if stored and stored["steps"] == run.steps else {}
    played_in = {run.variant: run.evaluation["variant"] for run in runs if run.evaluation}
    for run in runs:
        result, played = run.evaluation or {}, played_in.get(run.variant, run.variant)
        run.variant = played if played == run.variant else f"{played} (trained {run.variant})"
        run.protocol = result.get("protocol_sentence", "")
        if run.caveats.pop(FROM_STORED_STATE, None):
            run.game = run.game.rpartition(" from ")[0]
            run.caveats[STORED_START] = EXPLANATIONS[STORED_START]
        if result.get("start_from"):
            run.mark_start(result["start_from"])
        if run.state == "finished" and not result:
            run.notes.append(f"Its latest model has no evaluation {name}. Run ppo-db eval again.")
