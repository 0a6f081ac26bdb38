"""Audits run folders, and leaves each result in its folder for the report."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ppo_db.audit.draws import play_clean, score_draws
from ppo_db.audit.figures import summarise
from ppo_db.config.environment import atari_options
from ppo_db.errors import UsageError
from ppo_db.migrations import FORMAT
from ppo_db.quiet import import_tensorflow
from ppo_db.storage.atomic import write_text
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.model import SavedModel
from ppo_db.storage.trust import vet_modules

MOST_TRANSITIONS = 20_000
"""Their clean screens, which stay in memory, take 2 GB."""
_RULES = {"full_action_space", "mode", "difficulty"}


def _shared_game(folders: Sequence[RunFolder]) -> tuple[str, dict[str, Any]]:
    """The game that all runs played, and its rules."""
    configs = {folder.path: folder.read_config() for folder in folders}
    for path, config in configs.items():
        if config.bonus == "none":
            raise UsageError(f"{path} has no bonus to audit: it was trained with --bonus none. Leave it out.")
        if config.env_kind != "atari":
            raise UsageError(f"{path} played {config.env}, but the noise is defined on Atari screens. Leave it out.")
        if config.wrapper:
            raise UsageError(f"{path} saw its game through wrappers, which the audit cannot apply. Leave it out.")
    games = sorted({config.env for config in configs.values()})
    if len(games) > 1:
        raise UsageError(f"the runs must share their episodes, but play {' and '.join(games)}. Audit each game alone.")
    rules = [config.model_dump(include=_RULES) for config in configs.values()]
    if differing := [name for name in sorted(_RULES) if len({own[name] for own in rules}) > 1]:
        raise UsageError(f"the runs must share their episodes, but differ in {differing[0]}. Audit them apart.")
    return games[0], rules[0]


def audit_runs(
    paths: Sequence[str], noise: str, episodes: int, steps: int, draws: int, seed: int, trust: bool = False
) -> Iterator[dict[str, Any]]:
    folders = [RunFolder(path) for path in paths]
    if episodes * steps > MOST_TRANSITIONS:
        raise UsageError(f"{episodes} × {steps} steps is over {MOST_TRANSITIONS:,}. Lower --episodes or --steps.")
    game, rules = _shared_game(folders)
    for folder in folders:
        vet_modules(SavedModel.read(folder.path).config.stored(), folder.path, trust=trust)
    played = play_clean(game, episodes, steps, seed, **rules)

    import_tensorflow()
    from ppo_db.agent import agent_of

    for folder in folders:
        model = SavedModel.read(folder.path)
        agent, options = agent_of(model), atari_options(model.config)
        scores = score_draws(agent.score_store, options, played, noise, draws, seed, padded=not agent.remembers)
        result = {"format": FORMAT, "noise": noise, "steps": model.steps, "draws": draws, "seed": seed}
        result |= summarise(scores, seed)
        yield {"run": str(folder.path), "bonus": model.config.bonus, "variant": model.config.variant} | result
        try:
            write_text(folder.audit(noise), json.dumps(result, indent=2) + "\n")
        except OSError as error:
            raise UsageError(f"cannot write {error.filename}: {error.strerror}. Audit a copy of the run.") from error
