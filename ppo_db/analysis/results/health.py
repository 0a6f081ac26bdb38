"""Says in plain words what has gone wrong with a run."""

import datetime

import numpy as np

from ppo_db.analysis.reading.logged_run import Run, episodic_factor
from ppo_db.config.algorithms.table import ALGORITHMS

HEALTH_COLUMNS = ("opt_ent", "opt_feat_var", "bonus_mean", "DB_KLLoss", "epcount", "opt_q_outside")

_RECENT_UPDATES = 5
_LEAST_ENTROPY = 0.05
_MOST_OUTSIDE = 0.2
_LEAST_SHARE, _AS_GOOD_AS_ZERO = 1e-3, 1e-8
_DIP_SHARE = 0.01
_COUNTS = ("count", "episodic-count")
_OFTEN_ZERO = (*_COUNTS, "db-episodic", "e3b", "ride", "noveld", "ngu", "deir")
"""Bonuses that pay little or nothing for what they remember, which may be most steps of a healthy run."""
_FEWEST_IDLE_UPDATES = 20
_DB_REMEDY = " Outside Atari the bottleneck often collapses like this. Try --bonus db-episodic."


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
    if entropy.size and not _has_temperature(run) and entropy.min() >= 0 and entropy.max() < _LEAST_ENTROPY:
        found.append(
            f"Collapsed entropy ({entropy[-1]:.2g}): the policy almost always takes the same action in a state, "
            "so it has stopped exploring. Try a higher --ent_coeff or a lower --lr."
        )
    outside = run.values("opt_q_outside")[-_RECENT_UPDATES:]
    if outside.size and outside.min() > _MOST_OUTSIDE:
        found.append(
            f"Returns out of range ({outside[-1]:.0%} of the targets): the network cannot tell them apart. "
            "Start a run with a lower --v_min or a higher --v_max."
        )
    bonus = run.settings.get("bonus")
    if bonus not in _COUNTS and (fall := _fall_to_nothing(run, "opt_feat_var")):
        found.append(
            f"Collapsed features (variance {fall}): the bonus's encoder gives nearly the same output for every "
            "observation. Try other loss weights or a lower --lr."
        )
    if fall := _long_idle(run) if _is_often_zero(run) else _fall_to_nothing(run, "bonus_mean"):
        remedy = _DB_REMEDY if bonus == "db" else ""
        found.append(f"Vanished bonus ({fall}): curiosity no longer rewards anything.{remedy}")
    elif bonus == "db" and (fall := _fall_to_nothing(run, "DB_KLLoss")):
        found.append(f"Collapsed KL ({fall}): the latent no longer depends on the observation.{_DB_REMEDY}")
    elif bonus == "db" and run.settings.get("env_kind") != "atari" and (fall := _deep_dip(run)):
        found.append(f"Collapsed KL ({fall}): for a time the latent said almost nothing.{_DB_REMEDY}")
    return found


def _has_temperature(run: Run) -> bool:
    """Then a low entropy is what it was asked for."""
    algorithm = ALGORITHMS.get(run.settings.get("algo", ""))
    return algorithm is not None and "temperature" in algorithm.settings.model_fields


def _deep_dip(run: Run) -> str:
    """Outside Atari the KL often falls a hundredfold and then creeps back, without ever making the agent explore."""
    values = run.values("bonus_mean")
    if values.size and np.count_nonzero(values < _DIP_SHARE * values[0]) >= _RECENT_UPDATES:
        return f"from {values[0]:.2g} to {values.min():.2g}"
    return ""


def _is_often_zero(run: Run) -> bool:
    is_zero = run.values("bonus_mean") == 0
    has_come_back = (is_zero[:-1] & ~is_zero[1:]).any()  # Which is how a plug-in shows it.
    return bool(run.settings.get("bonus") in _OFTEN_ZERO or episodic_factor(run.settings) or has_come_back)


def _long_idle(run: Run) -> str:
    """Such a bonus has vanished only if it paid nothing for half of the run, though new episodes began."""
    values, episodes = abs(run.values("bonus_mean")), run.values("epcount")
    idle = max(_FEWEST_IDLE_UPDATES, values.size // 2)
    if min(values.size, episodes.size) < idle or values[-idle:].max() >= _AS_GOOD_AS_ZERO:
        return ""
    return f"0 for the last {idle} updates" if np.ptp(episodes[-idle:-1]) else ""


def _fall_to_nothing(run: Run, column: str) -> str:
    values = abs(run.values(column))
    if values.size and values[-_RECENT_UPDATES:].max() < max(_LEAST_SHARE * values[0], _AS_GOOD_AS_ZERO):
        return f"from {values[0]:.2g} to {values[-1]:.2g}"
    return ""
