"""The learner of `ppo-db explore`. Rank 0 holds the archive and the bonus, and all ranks play its expeditions."""

import itertools
from collections.abc import Callable
from typing import cast

import numpy as np

from ppo_db.agent import Agent
from ppo_db.compute.communicator import Communicator
from ppo_db.config.algorithms.search import SearchSettings
from ppo_db.config.sizes import ENDLESS_AFTER
from ppo_db.errors import TrainingFailure
from ppo_db.learners.base import Columns, Learner, State
from ppo_db.learners.common.places import tally_steps
from ppo_db.learners.common.preparation import reset_envs
from ppo_db.learners.common.survey import InputSurvey
from ppo_db.learners.search.compass import BonusCompass
from ppo_db.learners.search.route_files import RouteFiles
from ppo_db.storage.folder import RunFolder
from ppo_db_envs import VecEnv
from ppo_db_envs.atari.tapes import Tape
from ppo_db_envs.infos import tabulated
from ppo_db_envs.packing import compressed, pack, unpack
from ppo_db_envs.vector.expeditions import Expedition, Journey
from ppo_db_rollouts.episodes import FIRST_REWARD
from ppo_db_rollouts.search.compasses import KeyCompass, NoCompass
from ppo_db_rollouts.search.search import Played, Search, SearchOptions, Unrepeatable

_SCORE_SO_FAR = {"score so far": "Its best route stops before the end of the game, which could still take points back."}


class Searcher(Learner):
    """An update is as many rounds of the search as take `update_steps` steps."""

    def __init__(self, agent: Agent, envs: VecEnv, communicator: Communicator, progress: Callable[[str], None]) -> None:
        super().__init__(agent, envs, communicator, progress)
        config = agent.config
        self._settings = cast(SearchSettings, config.learner_settings)
        self._compass: BonusCompass | KeyCompass | NoCompass = NoCompass()
        if self._settings.cells:
            self._compass = KeyCompass(self._settings.cells, self._settings.cell_size)
            envs.watch([*config.watched_info_keys, self._settings.cells])
        elif agent.bonus:
            self._compass = BonusCompass(agent, self._settings.batch_size, lambda: self._in_step_with_ranks([]))
        options = SearchOptions(
            expeditions=envs.num_envs * communicator.size,
            step_limit=config.max_episode_steps or ENDLESS_AFTER,
            **self._settings.model_dump(include=set(SearchOptions._fields)),
        )
        self.search = Search(options, agent.spec.action, self._compass, self._play)
        self._start_tape: Tape | None = None
        self._start_seed = 0
        self._files = RouteFiles()

    @property
    def steps_per_update(self) -> int:
        return self._settings.update_steps

    def describe_batch(self) -> str:
        settings = self._settings
        return (
            f"{self.communicator.size} rank(s) × {self.envs.num_envs} expeditions per round, each of up to "
            f"{settings.moves_per_expedition} moves; an archive of up to {settings.archive_size:,} states"
        )

    def start(self, survey: InputSurvey | None = None) -> None:
        super().start(survey)
        assert self.envs.seeds is not None
        self._start_seed = self.envs.seeds[0]
        self._start_tape = self.envs.games_in_progress([0])[0][1] if self.agent.spec.is_atari else None
        self.search.begin(compressed(self.envs.snapshots([0])[0]))

    def step(self) -> Columns:
        if self.agent.is_new:
            self.start()
        columns: Columns = {}
        if self.communicator.is_root:
            columns = self._search_and_measure()
            self.communicator.broadcast(None)
        else:
            while (expeditions := self.communicator.broadcast(None)) is not None:
                self._play_own_share(expeditions)
        columns, steps = self.communicator.broadcast((columns, self.search.steps - self.steps))
        return columns | self._count_update(steps)

    def write_results(self, folder: RunFolder) -> None:
        if not self.communicator.is_root:
            return
        if self._start_tape:
            self._files.write_episodes(folder, self.search.finds, self._start_tape)
        else:
            self._files.write_best(folder, self.search.finds, self._start_seed)
        about = folder.read_about()
        if (caveats := _SCORE_SO_FAR if self.search.best_score_may_fall else {}) != about.get("caveats", {}):
            folder.write_about(about | {"caveats": caveats})

    def common_state(self) -> State:
        state = {"search": self.search.get_state(), "compass": pack(self._compass.memory)}
        state |= {"start_seed": self._start_seed, "start_tape": self._start_tape and self._start_tape._asdict()}
        if isinstance(compass := self._compass, BonusCompass):
            state |= {"memories": compass.curiosity.get_state(), "adam": compass.epochs.gradient_step.adam.get_state()}
        return super().common_state() | state

    def set_common_state(self, state: State) -> None:
        super().set_common_state(state)
        if not self.communicator.is_root:
            return
        self.search.set_state(state["search"])
        self._files.resume(self.search.finds)
        self._compass.memory = unpack(state["compass"])
        self._start_seed, self._start_tape = state["start_seed"], state["start_tape"] and Tape(**state["start_tape"])
        if isinstance(compass := self._compass, BonusCompass):
            compass.curiosity.set_state(state["memories"])
            compass.epochs.gradient_step.adam.set_state(state["adam"])

    def own_state(self) -> State:
        """An expedition begins with a restore, so the envs have nothing to save."""
        return {}

    def set_own_state(self, state: State) -> int:
        reset_envs(self.agent.config, self.envs, self.communicator)
        return 0

    def _search_and_measure(self) -> Columns:
        search, rng, size = self.search, self._generator("search"), self._settings.update_steps
        # Updates end at multiples of their size, so that a longer budget does not change the earlier ones.
        while search.steps < (self.steps // size + 1) * size:
            steps_before = search.steps
            try:
                self._add_to_maps(search.play_round(rng), steps_before)
            except Unrepeatable as error:
                raise TrainingFailure(
                    f"{error}. Let the env's get_state return all that its steps depend on"
                ) from error
        best, first_reward = search.best_route, search.finds.places.get(FIRST_REWARD)
        columns: Columns = {
            "best_score": best.score if best else None,
            "best_route_steps": best.steps if best else None,
            "first_reward_step": first_reward.first_found_at if first_reward else None,
            "archive_states": len(search.archive),
            "archive_tiers": len(search.archive.tiers),
            "shortening_steps": search.shortening_steps,
        }
        if search.finds.rooms:
            columns["rooms_seen"] = search.finds.rooms
        if self.episodes.visits:
            columns["coverage"] = len(self.episodes.visits)
        return columns | (self._compass.columns() if isinstance(self._compass, BonusCompass) else {})

    def _add_to_maps(self, played: list[Played], steps_before: int) -> None:
        key, journeys = self.agent.config.coverage_key, [one.journey for one in played]
        places = tabulated([[info for journey in journeys for info in journey.infos]]).get(key)
        if places is not None:
            bonus = np.concatenate([one.bonus for one in played])
            fates, rewards = (np.concatenate([getattr(one, name) for one in journeys]) for name in ("fates", "rewards"))
            self.episodes.visits.add(tally_steps(places, bonus, fates, rewards), steps_before, self.search.steps)

    def _play(self, expeditions: list[Expedition]) -> list[Journey]:
        journeys, most = [], self.envs.num_envs * self.communicator.size
        for first in range(0, len(expeditions), most):
            journeys += self._in_step_with_ranks(expeditions[first : first + most])
        return journeys

    def _in_step_with_ranks(self, expeditions: list[Expedition]) -> list[Journey]:
        """Runs on rank 0, while the others wait for work. With no expeditions, it only reports progress."""
        shares = self._play_own_share(self.communicator.broadcast(expeditions))
        return [journey for row in itertools.zip_longest(*shares) for journey in row if journey]

    def _play_own_share(self, expeditions: list[Expedition]) -> list[list[Journey]]:
        self.progress("search")
        own = expeditions[self.communicator.rank :: self.communicator.size]
        return self.communicator.gather(self.envs.set_out(own) if own else [])
