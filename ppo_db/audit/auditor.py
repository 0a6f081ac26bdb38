"""Audits runs, and stores each result in its run folder, where `ppo-db report` finds it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ppo_db.audit.draws import play_clean, score_draws
from ppo_db.audit.figures import summarise
from ppo_db.config.environment import atari_options
from ppo_db.errors import UsageError
from ppo_db.migrations import FORMAT
from ppo_db.playback.loading import make_agent, read_model
from ppo_db.storage.atomic import write_text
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
    paths: Sequence[str], noise: str, episodes: int, steps: int, draws: int, seed: int, trust: bool = False
) -> Iterator[dict[str, Any]]:
    folders = [RunFolder(path) for path in paths]
    if episodes * steps > MOST_TRANSITIONS:
        raise UsageError(f"{episodes} × {steps} steps is over {MOST_TRANSITIONS:,}. Lower --episodes or --steps.")
    game, rules = _shared_game(folders)
    for folder in folders:
        read_model(folder.path, trust)  # Refuses an unusable run before any work is done.
    played = play_clean(game, episodes, steps, seed, **rules)

    for folder in folders:
        model = SavedModel.read(folder.path)
        agent, options = make_agent(model), atari_options(model.config)
        scores = score_draws(agent.score_store, options, played, noise, draws, seed, padded=not agent.remembers)
        result = {"format": FORMAT, "noise": noise, "steps": model.steps, "draws": draws, "seed": seed}
        result |= summarise(scores, seed)
        yield {"run": str(folder.path), "bonus": model.config.bonus, "variant": model.config.variant} | result
        try:
            write_text(folder.audit(noise), json.dumps(result, indent=2) + "\n")
        except OSError as error:
            raise UsageError(f"cannot write {error.filename}: {error.strerror}. Audit a copy of the run.") from error
