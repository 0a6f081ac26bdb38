"""The banner that a run prints when it starts."""

from typing import Any

from ppo_db.compute.devices import has_bfloat16, missed_gpu
from ppo_db.config.protocols import Protocol
from ppo_db.jobs.job import Job
from ppo_db.learners.base import Learner
from ppo_db.learners.common.rewards import bonus_learns_from_game_rewards


def _describe_rewards(job: Job) -> str:
    config = job.config
    if config.algorithm.plays_at_random:
        return "none: uniform play"
    if not config.algorithm.plays:
        return f"none: it learns from {config.demos}, and only evaluations play"
    game = f"{config.ext_coeff:g} × game reward"
    bonus = config.bonus if config.episodic == "none" else f"({config.bonus} × {config.episodic})"
    if config.standardise_bonus:
        bonus = f"standardised {bonus}"
    line = game if config.bonus == "none" else f"{config.int_coeff:g} × {bonus} bonus + {game}"
    if config.demos:
        return f"{line} (learned from {config.demos})"
    if bonus_learns_from_game_rewards(config) and config.game_reward != "zero":
        return f"{line} (not reward-free: the bonus learns from game rewards)"
    return line if config.ext_coeff else f"{line} (reward-free)"


def _describe_method(job: Job, conditions: dict[str, Any]) -> list[str]:
    config = job.config
    device = f"{conditions['precision']} on {conditions['device']}, {job.placement.cpus} CPU(s) per rank"
    if not config.algorithm.searches:
        network = f"{config.network}{' with a GRU' if config.recurrent else ''}"
        return [f"Learner  {config.algo}, {network}, {device}", f"Reward   {_describe_rewards(job)}"]
    compass = "none: novelty is a random number" if config.bonus == "none" else f"the bonus {config.bonus}"
    if key := config.algo_settings["cells"]:
        compass = f"visits to the cells of the env's {key}, which is privileged knowledge"
    return [f"Search   from saved states, so its score is not a policy's; {device}", f"Compass  {compass}"]


def _device_warnings(job: Job, device: str) -> list[str]:
    config, warnings = job.config, []
    devices, missed = zip(
        *job.communicator.share((device, missed_gpu(config, job.spec.observation.has_images))), strict=True
    )
    for rank, reason in enumerate(missed):
        if reason:
            warnings.append(f"{f'rank {rank}' if len(missed) > 1 else 'this run'} trains on the CPU: {reason}")
            break
    if len(set(devices)) > 1:
        first_ranks = ", ".join(f"rank {devices.index(name)} has {name}" for name in dict.fromkeys(devices))
        warnings.append(
            f"the ranks' devices differ: {first_ranks}. All wait for the slowest, and their weights may drift apart "
            "by rounding. Ask for equal nodes, and give --device gpu or --device cpu."
        )
    if config.precision == "bfloat16" and not has_bfloat16():
        warnings.append("this device has no bfloat16 instructions, so it will be slow. Use --precision auto.")
    return warnings


def banner(job: Job, learner: Learner, conditions: dict[str, Any]) -> list[str]:
    """Returns the banner's lines. All ranks must call this together, since they compare their devices."""
    config = job.config
    lines = [
        f"Env      {config.env}{f', {config.variant}' if config.env_kind == 'atari' else ''}, seed {config.seed}",
        *_describe_method(job, conditions),
        *([f"Dataset  {job.demos_summary}"] if config.demos else []),
        *([f"Route    {job.route_summary}"] if config.route and job.route_summary else []),
        f"Batch    {learner.describe_batch()}",
    ]
    if config.env_kind == "atari":
        lines.insert(1, f"Protocol {Protocol.of(dict(config)).sentence()}")
    if job.start:
        lines.insert(
            2, f"Start    Every game begins at {job.start.address}. Its score counts only the points after that."
        )
    return lines + [f"Warning: {warning}" for warning in _device_warnings(job, conditions["device"])]
