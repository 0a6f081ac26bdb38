"""Says in plain words what has gone wrong with a run."""

import datetime

import numpy as np

from ppo_db.analysis.bonus_traits import traits_of
from ppo_db.analysis.reading.logged_run import Run, has_episodic_factor
from ppo_db.config.algorithms.table import ALGORITHMS

HEALTH_COLUMNS = ("opt_ent", "opt_feat_var", "bonus_mean", "DB_KLLoss", "epcount", "opt_q_outside")

_RECENT_UPDATES = 5
_LEAST_ENTROPY = 0.05
_MOST_TARGETS_OUTSIDE = 0.2
_FEWEST_IDLE_UPDATES = 20
_NEARLY_ZERO = 1e-8
_VANISHED_SHARE, _DIP_SHARE = 0.001, 0.01  # These are shares of a column's first value.


def warnings_about(run: Run) -> list[str]:
    found = []
    if run.state == "stalled":
        found.append(
            f"Stalled: no sign of life for {datetime.timedelta(seconds=round(run.seconds_since_heartbeat))}. "
            "The job was killed or is suspended. Continue it with --resume."
        )
    if run.state == "failed":
        found.append(f"Failed: {run.status.get('message', '')}")
    # A Gaussian policy's entropy passes through this range on its way below zero, but does not stay.
    entropy = run.values("opt_ent")[-_RECENT_UPDATES:]
    if entropy.size and not _has_temperature(run) and entropy.min() >= 0 and entropy.max() < _LEAST_ENTROPY:
        found.append(
            f"Collapsed entropy ({entropy[-1]:.2g}): the policy almost always takes the same action in a state, "
            "so it has stopped exploring. Try a higher --ent_coeff or a lower --lr."
        )
    outside = run.values("opt_q_outside")[-_RECENT_UPDATES:]
    if outside.size and outside.min() > _MOST_TARGETS_OUTSIDE:
        found.append(
            f"Returns out of range ({outside[-1]:.0%} of the targets): the network cannot tell them apart. "
            "Start a run with a lower --v_min or a higher --v_max."
        )
    traits = traits_of(run.settings.get("bonus", ""))
    if traits.learns_features and (fall := _fall_to_nothing(run, "opt_feat_var")):
        found.append(
            f"Collapsed features (variance {fall}): the bonus's encoder gives nearly the same output for every "
            "observation. Try other loss weights or a lower --lr."
        )
    is_often_zero = traits.is_often_zero or has_episodic_factor(run.settings) or _has_recovered_from_zero(run)
    # A search only ranks states by their bonus, so a small one steers it as well as a large one.
    if fall := _long_idle(run) if is_often_zero or run.is_search else _fall_to_nothing(run, "bonus_mean"):
        found.append(f"Vanished bonus ({fall}): curiosity no longer rewards anything. {traits.remedy}".strip())
    elif traits.kl_column and (fall := _fall_to_nothing(run, traits.kl_column)):
        found.append(f"Collapsed KL ({fall}): the latent no longer depends on the observation. {traits.remedy}")
    elif traits.kl_column and run.settings.get("env_kind") != "atari" and (fall := _deep_dip(run)):
        found.append(f"Collapsed KL ({fall}): for a time the latent carried almost no information. {traits.remedy}")
    return found


def _has_temperature(run: Run) -> bool:
    """With a temperature, the user chose the entropy, so a low one is no fault."""
    algorithm = ALGORITHMS.get(run.settings.get("algo", ""))
    return algorithm is not None and "temperature" in algorithm.settings.model_fields


def _deep_dip(run: Run) -> str:
    """Describes a hundredfold fall of the bonus. Outside Atari the KL often recovers from one, but does not explore."""
    values = run.values("bonus_mean")
    if values.size and np.count_nonzero(values < _DIP_SHARE * values[0]) >= _RECENT_UPDATES:
        return f"from {values[0]:.2g} to {values.min():.2g}"
    return ""


def _has_recovered_from_zero(run: Run) -> bool:
    """This is how we recognise a plug-in whose bonus is often zero."""
    is_zero = run.values("bonus_mean") == 0
    return bool((is_zero[:-1] & ~is_zero[1:]).any())


def _long_idle(run: Run) -> str:
    """A bonus that is often zero has vanished only if it paid nothing for half the run, while new episodes began."""
    values, episodes = abs(run.values("bonus_mean")), run.values("epcount")
    idle = max(_FEWEST_IDLE_UPDATES, values.size // 2)
    if values.size < idle or values[-idle:].max() >= _NEARLY_ZERO:
        return ""
    has_had_chances = run.is_search or (episodes.size >= idle and np.ptp(episodes[-idle:-1]))
    return f"0 for the last {idle} updates" if has_had_chances else ""


def _fall_to_nothing(run: Run, column: str) -> str:
    values = abs(run.values(column))
    if values.size and values[-_RECENT_UPDATES:].max() < max(_VANISHED_SHARE * values[0], _NEARLY_ZERO):
        return f"from {values[0]:.2g} to {values[-1]:.2g}"
    return ""
