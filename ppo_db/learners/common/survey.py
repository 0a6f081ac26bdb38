"""The survey is random play that gives the input scaling its first statistics. It needs no TensorFlow."""

import functools
from collections.abc import Callable

from ppo_db.compute.watchdog import START_UP_SECONDS
from ppo_db.config.run_config import Config
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.spec import EnvSpec
from ppo_db_envs.survey import Survey
from ppo_db_envs.vector.process import WorkerProcess
from ppo_db_rollouts import Moments

_SECONDS_PER_STEP = 0.1


def needs_survey(config: Config) -> bool:
    return config.input_scaling in ("fixed", "running") and not config.init_from and config.algorithm.plays


def survey_here(config: Config, factory: EnvFactory) -> Moments:
    return Moments(*Survey(factory).run(config.scaling_steps, config.seed), config.scaling_steps + 1)


class InputSurvey:
    """Runs the survey in a worker process, which starts at once and plays while the caller loads TensorFlow."""

    def __init__(self, config: Config, factory: EnvFactory, spec: EnvSpec | None = None) -> None:
        self._steps = config.scaling_steps
        self._worker = WorkerProcess("the input scaling's worker", functools.partial(Survey, factory, spec))
        self._worker.send("run", config.scaling_steps, config.seed)

    def result(self, while_waiting: Callable[[], None]) -> Moments:
        try:
            mean, variance = self._worker.receive(START_UP_SECONDS + self._steps * _SECONDS_PER_STEP, while_waiting)
        finally:
            self.stop()
        return Moments(mean, variance, self._steps + 1)

    def stop(self) -> None:
        self._worker.stop()
