"""Finds the methods that differ from their rivals in more than the bonus, so that tables and figures can say so."""

import collections
from collections.abc import Sequence

from ppo_db.analysis.reading.logged_run import Run
from ppo_db.analysis.reading.methods import GRID_SETTINGS, NO_EFFECT_ON_LEARNING, contest_of, grouped, setting_text
from ppo_db.config.resuming import CHANGEABLE_WITH_NOTICE
from ppo_db.config.run_config import Config, setting_names

_UNSET = "unset"
_OF_THE_BONUS = {"preset", "bonus", "episodic", "episodic_settings", "demos"}  # A dataset counts by its content.
_NOT_OF_THE_LEARNER = GRID_SETTINGS.union(NO_EFFECT_ON_LEARNING, CHANGEABLE_WITH_NOTICE - {"precision"}, _OF_THE_BONUS)
_IDLE_WITHOUT_A_BONUS = frozenset(
    {"int_coeff", "standardise_bonus", "scale_momentum", "true_final_observations", "two_streams", "norm_ext_rew"}
    | {"bonus_network", "bonus_every", "bonus_batch_size"}
)
_OF_THE_COMPASS = frozenset({"cells", "cell_size", "input_scaling"})  # In a search, only the bonus has inputs.


def compare_learners(runs: Sequence[Run]) -> None:
    """Fills in each run's `unusual_settings`. Each algorithm has its own settings, so only its methods are compared."""
    ours = [run for run in runs if "algo" in run.settings and not run.is_random_play]
    for rivals in grouped(ours, contest_of).values():
        algos = grouped(rivals, lambda run: run.settings["algo"])
        for algo, same_algo in algos.items():
            methods = grouped(same_algo, lambda run: run.method)
            learners = {method: _learner_settings(seeds[0]) for method, seeds in methods.items()}
            all_names = "".join(methods)
            for method, unusual in _unusual(learners).items():
                if len(algos) > 1 and algo != Config.model_fields["algo"].default and algo not in method:
                    unusual = {"algo": algo} | unusual
                # A name shows a setting by its value, or by leaving out one that a rival's name has.
                unnamed = {
                    name: value
                    for name, value in unusual.items()
                    if f", {name}=" not in (all_names if value == _UNSET else method)
                }
                for run in methods[method]:
                    run.unusual_settings = unnamed


def _learner_settings(run: Run) -> dict[str, str]:
    # Each seed has its own parent, and its own route.
    settings = run.settings | {name: "a run" if run.settings.get(name) else "" for name in ("init_from", "route")}
    names = [name for name in setting_names(settings["algo"]) if name not in _NOT_OF_THE_LEARNER] + ["ranks", "dataset"]
    idle = _IDLE_WITHOUT_A_BONUS if settings["bonus"] == "none" else frozenset()
    idle |= _OF_THE_COMPASS if run.is_search else frozenset()
    return {name: setting_text(settings.get(name)) or _UNSET for name in names if name not in idle}


def _unusual(learners: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """Keeps each method's settings whose value is not the commonest one. If no value is, every method keeps its own."""
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for settings in learners.values():
        for name, value in settings.items():
            counts[name][value] += 1
    usual = {}
    for name, counter in counts.items():
        (commonest, most), *others = counter.most_common(2)
        usual[name] = commonest if all(count < most for _, count in others) else None
    return {
        method: {name: value for name, value in settings.items() if value != usual[name]}
        for method, settings in learners.items()
    }
