"""The aids that a run had, which a reader of its score must know of. Tables, `eval` and model cards all state them.

A run also has the aids of those that it builds on: the parent of `--init-from`, and the run that found its route.
"""

from ppo_db.config.run_config import Config

STORED_START = "trained from a stored state"
_RESTORES_STATES, _FINE_TUNED, _PRIVILEGED = "restores states", "earlier steps not counted", "privileged knowledge of "
EXPLANATIONS = {
    _RESTORES_STATES: (
        "It rests on a route, which needs an env whose state can be restored. "
        "A run that learns from a route counts the steps that found it."
    ),
    _FINE_TUNED: "It rests on the weights of an earlier run, whose steps are not counted.",
    STORED_START: "It rests on training games that did not begin at the true start.",
}


def aids_of(config: Config) -> dict[str, str]:
    """Returns a short mark for each aid, with a sentence that explains it."""
    cells = config.algo_settings.get("cells", "")
    own = {
        _RESTORES_STATES: config.route,
        _PRIVILEGED + cells: cells,
        _FINE_TUNED: config.init_from,
        STORED_START: config.start_from,
    }
    marks = [*(mark for mark, applies in own.items() if applies), *config.inherited_aids]
    return {mark: EXPLANATIONS.get(mark) or _privileged(mark.removeprefix(_PRIVILEGED)) for mark in marks}


def _privileged(key: str) -> str:
    return f"It rests on a search that the key {key} of the env's info steered, which is privileged knowledge."
