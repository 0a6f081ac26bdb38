"""Measures a model on the episodes and the noise that all models of an audit meet."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ppo_db.audit.draws import CleanEpisode, Scores, measure_draws
from ppo_db.audit.figures import summarise
from ppo_db.audit.probes import MOST_DRAWS, brightness_by_cell, probe
from ppo_db.audit.saliency import Saliency, saliencies
from ppo_db.config.environment import atari_options
from ppo_db.storage.folder import RunFolder
from ppo_db.storage.model import SavedModel
from ppo_db_rollouts.frame_store import FrameStore

if TYPE_CHECKING:
    from ppo_db.agent import Agent


class Trial:
    def __init__(self, episodes: list[CleanEpisode], noise: str, draws: int, seed: int) -> None:
        self._episodes, self._noise, self._draws, self._seed = episodes, noise, draws, seed

    def measure(self, agent: "Agent") -> dict[str, Any]:
        def bonus(store: FrameStore, actions: np.ndarray, infos: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {"bonus": agent.score_store(store, actions, infos)}

        def latent(store: FrameStore, actions: np.ndarray, _: object) -> dict[str, np.ndarray]:
            code = agent.latent_of_store(store, actions)
            kl = {} if code.kl is None else {"kl": code.kl}
            return {"mean": code.mean, "brightness": brightness_by_cell(store)} | kl

        shown = atari_options(agent.config), self._episodes, self._noise
        scores = measure_draws(bonus, *shown, self._draws, self._seed, padded=not agent.remembers)
        figures = summarise(scores["bonus"], self._seed)
        if not agent.has_latent:
            return figures | {"probes": None, "kl": None}
        codes = measure_draws(latent, *shown, min(self._draws, MOST_DRAWS), self._seed)
        probes = probe(codes["mean"], codes["brightness"], self._episodes, self._seed)
        return figures | {"probes": probes, "kl": _mean_kl(codes["kl"]) if "kl" in codes else None}

    def measure_untrained(self, trained: "Agent") -> dict[str, Any]:
        """The control: even random networks pass on much of a screen, the more so the wider their latent is."""
        from ppo_db.agent.loading import guest_agent

        agent = guest_agent(trained.config, trained.spec, insist=False)
        agent.scaling.set_state(trained.scaling.get_state())
        return {"steps": 0} | self.measure(agent)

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
        return [] if agent.info_keys else saliencies(agent.score, options, self._episodes, self._noise, self._seed)


def _mean_kl(kls: list[Scores]) -> dict[str, list[float]]:
    clean, noisy = [one.clean for one in kls], [np.concatenate(one.noisy) for one in kls]
    return {"clean": np.concatenate(clean).mean(axis=0).tolist(), "noisy": np.concatenate(noisy).mean(axis=0).tolist()}
