"""Says in plain words what has gone wrong with a run."""

import datetime

from ppo_db.analysis.logged_run import Run

HEALTH_COLUMNS = ("opt_ent", "opt_feat_var", "bonus_mean")

_RECENT_UPDATES = 5
_LEAST_ENTROPY = 0.05
_LEAST_SHARE, _AS_GOOD_AS_ZERO = 1e-3, 1e-8


def warnings_about(run: Run) -> list[str]:
    found = []
    if run.state == "stalled":
        found.append(
            f"Stalled: no sign of life for {datetime.timedelta(seconds=round(run.silent_seconds))}. "
            "The job was killed or is suspended. Continue it with --resume."
        )
    if run.state == "failed":
        found.append(f"Failed: {run.status.get('message', '')}")
    # A Gaussian policy's entropy passes through this range on its way below zero, but does not stay.
    entropy = run.values("opt_ent")[-_RECENT_UPDATES:]
    if entropy.size and entropy.min() >= 0 and entropy.max() < _LEAST_ENTROPY:
        found.append(
            f"Collapsed entropy ({entropy[-1]:.2g}): the policy almost always takes the same action in a state, "
            "so it has stopped exploring. Try a higher --ent_coeff or a lower --lr."
        )
    if fall := _fall_to_nothing(run, "opt_feat_var"):
        found.append(
            f"Collapsed features (variance {fall}): the bonus's encoder gives nearly the same output for every "
            "observation. Try other loss weights or a lower --lr."
        )
    if fall := _fall_to_nothing(run, "bonus_mean"):
        found.append(f"Vanished bonus ({fall}): curiosity no longer rewards anything.")
    return found


def _fall_to_nothing(run: Run, column: str) -> str:
    values = abs(run.values(column))
    if values.size and values[-_RECENT_UPDATES:].max() < max(_LEAST_SHARE * values[0], _AS_GOOD_AS_ZERO):
        return f"from {values[0]:.2g} to {values[-1]:.2g}"
    return ""
