"""Audits runs, and stores each result in its run folder, where `ppo-db report` finds it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ppo_db.audit.draws import play_clean
from ppo_db.audit.picture import draw_audit
from ppo_db.audit.trial import Trial
from ppo_db.errors import UsageError
from ppo_db.migrations import FORMAT
from ppo_db.playback.loading import make_agent, read_model
from ppo_db.storage.atomic import replacing, write_text
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.model import NoPolicy, SavedModel

MOST_TRANSITIONS = 20_000
"""The screens of all transitions stay in memory, and this many take 2 GB."""
_RULES = {"full_action_space", "mode", "difficulty"}


def _shared_game(folders: Sequence[RunFolder]) -> tuple[str, dict[str, Any]]:
    """Returns the game that all the runs played, and the settings that fix its rules."""
    configs = {folder.path: folder.read_config() for folder in folders}
    for path, config in configs.items():
        if config.algorithm.searches:  # This comes first, since the advice below would be about training.
            raise NoPolicy(path)
        if config.bonus == "none":
            raise UsageError(f"{path} has no bonus to audit: it was trained with --bonus none. Leave it out.")
        if config.env_kind != "atari":
            raise UsageError(f"{path} played {config.env}, but the noise is defined on Atari screens. Leave it out.")
        if config.wrapper:
            raise UsageError(f"{path} saw its game through wrappers, which the audit cannot apply. Leave it out.")
    games = sorted({config.env for config in configs.values()})
    if len(games) > 1:
        raise UsageError(
            f"these runs play {' and '.join(games)}, so they cannot share episodes. Audit them separately."
        )
    rules = [config.model_dump(include=_RULES) for config in configs.values()]
    if differing := [name for name in sorted(_RULES) if len({of_run[name] for of_run in rules}) > 1]:
        raise UsageError(f"these runs differ in {differing[0]}, so they cannot share episodes. Audit them separately.")
    return games[0], rules[0]


def audit_runs(
    paths: Sequence[str], noise: str, episodes: int, steps: int, draws: int, seed: int, history: bool, trust: bool
) -> Iterator[dict[str, Any]]:
    folders = [RunFolder(path) for path in paths]
    if episodes * steps > MOST_TRANSITIONS:
        raise UsageError(f"{episodes} × {steps} steps is over {MOST_TRANSITIONS:,}. Lower --episodes or --steps.")
    game, rules = _shared_game(folders)
    for folder in folders:
        read_model(folder.path, trust)  # Refuses an unusable run before any work is done.
        if history and not folder.kept_models():
            raise UsageError(f"{folder.path} has kept no earlier models. Train with --save_period and --save_freq.")
    trial = Trial(play_clean(game, episodes, steps, seed, **rules), noise, draws, seed)

    for folder in folders:
        model = SavedModel.read(folder.path)
        agent = make_agent(model)
        latest = {"steps": model.steps} | trial.measure(agent)
        result = {"format": FORMAT, "noise": noise, "draws": draws, "seed": seed} | latest
        result["untrained"] = untrained = trial.measure_untrained(agent)
        examples = trial.saliencies(agent)
        if history:
            result["history"] = [untrained, *trial.measure_earlier(agent, folder, model.steps), latest]
        picture = draw_audit(result, examples) if examples or result["kl"] or history else None
        names = {"run": str(folder.path), "bonus": model.config.bonus, "variant": model.config.variant}
        yield names | result | {"picture": picture and str(folder.audit_picture(noise))}
        _store(folder, result, picture)


def _store(folder: RunFolder, result: dict[str, Any], picture: bytes | None) -> None:
    try:
        write_text(folder.audit(result["noise"]), json.dumps(result, indent=2) + "\n")
        if picture:
            with replacing(folder.audit_picture(result["noise"])) as file:
                file.write(picture)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}. Audit a copy of the run.") from error
