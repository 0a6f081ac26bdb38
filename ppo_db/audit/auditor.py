"""Audits runs, and stores each result in its run folder, where `ppo-db report` finds it."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ppo_db.audit.draws import CleanEpisode, Scorer, Scores, play_clean, score_draws
from ppo_db.audit.figures import summarise
from ppo_db.audit.picture import draw_audit
from ppo_db.audit.probes import MOST_DRAWS, brightness_by_cell, probe
from ppo_db.audit.saliency import Saliency, saliencies
from ppo_db.config.environment import atari_options
from ppo_db.errors import UsageError
from ppo_db.migrations import FORMAT
from ppo_db.playback.loading import make_agent, read_model
from ppo_db.storage.atomic import replacing, write_text
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.model import NoPolicy, SavedModel
from ppo_db_rollouts.frame_store import FrameStore

if TYPE_CHECKING:
    from ppo_db.agent import Agent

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
    trial = _Trial(play_clean(game, episodes, steps, seed, **rules), noise, draws, seed)

    for folder in folders:
        model = SavedModel.read(folder.path)
        agent = make_agent(model)
        latest = {"steps": model.steps} | trial.measure(agent)
        result = {"format": FORMAT, "noise": noise, "draws": draws, "seed": seed} | latest
        examples = trial.saliencies(agent)
        if history:
            result["history"] = [*trial.measure_earlier(agent, folder, model.steps), latest]
        picture = draw_audit(result, examples) if examples or result["kl"] or history else None
        names = {"run": str(folder.path), "bonus": model.config.bonus, "variant": model.config.variant}
        yield names | result | {"picture": picture and str(folder.audit_picture(noise))}
        _store(folder, result, picture)


class _Trial(NamedTuple):
    """The episodes and the noise that all models meet."""

    episodes: list[CleanEpisode]
    noise: str
    draws: int
    seed: int

    def measure(self, agent: "Agent") -> dict[str, Any]:
        def over_draws(function: Scorer, draws: int = min(self.draws, MOST_DRAWS), padded: bool = True) -> list[Scores]:
            options = atari_options(agent.config)
            return score_draws(function, options, self.episodes, self.noise, draws, self.seed, padded)

        figures = summarise(over_draws(agent.score_store, self.draws, padded=not agent.remembers), self.seed)
        if not agent.has_latent:
            return figures | {"probes": None, "kl": None}

        def means_and_kls(store: FrameStore, actions: np.ndarray, _: object) -> np.ndarray:
            latent = agent.latent_of_store(store, actions)
            return np.stack([latent.mean] if latent.kl is None else [latent.mean, latent.kl], axis=-1)

        latents = over_draws(means_and_kls)
        means = [Scores(one.clean[..., 0], one.noisy[..., 0]) for one in latents]
        probes = probe(means, over_draws(brightness_by_cell), self.episodes, self.seed)
        return figures | {"probes": probes, "kl": _mean_kl(latents) if latents[0].clean.shape[-1] > 1 else None}

    def measure_earlier(self, agent: "Agent", folder: RunFolder, latest_steps: int) -> Iterator[dict[str, Any]]:
        """Gives the agent each kept model's weights in turn, so that its graphs are traced only once."""
        for model in map(SavedModel.read, folder.kept_models()):
            if model.steps < latest_steps:
                agent.set_state(model.weights)
                agent.set_lifelong_memories(model.memories)
                yield {"steps": model.steps} | self.measure(agent)

    def saliencies(self, agent: "Agent") -> list[Saliency]:
        """A bonus that reads the env's info cannot score a changed picture by itself."""
        options = atari_options(agent.config)
        return [] if agent.info_keys else saliencies(agent.score, options, self.episodes, self.noise, self.seed)


def _mean_kl(latents: list[Scores]) -> dict[str, list[float]]:
    clean, noisy = [one.clean[..., 1] for one in latents], [np.concatenate(one.noisy[..., 1]) for one in latents]
    return {"clean": np.concatenate(clean).mean(axis=0).tolist(), "noisy": np.concatenate(noisy).mean(axis=0).tolist()}


def _store(folder: RunFolder, result: dict[str, Any], picture: bytes | None) -> None:
    try:
        write_text(folder.audit(result["noise"]), json.dumps(result, indent=2) + "\n")
        if picture:
            with replacing(folder.audit_picture(result["noise"])) as file:
                file.write(picture)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}. Audit a copy of the run.") from error
