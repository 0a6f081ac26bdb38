"""`make_bonus`, which builds a bonus from a name, an env and settings. It checks them before TensorFlow loads."""

import copy
import functools
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from ppo_db.config.bonuses.table import is_learned_reward
from ppo_db.config.environment import env_factory, env_spec
from ppo_db.config.plug_ins import is_plug_in, reference
from ppo_db.config.resolve import configure
from ppo_db.config.run_config import Config, setting_names
from ppo_db.config.run_names import RunNames
from ppo_db.config.schema import AtariSettings, ComputeSettings
from ppo_db.config.sources import canonical
from ppo_db.errors import UsageError
from ppo_db.jobs.limits import check_bonus_memory, check_limits
from ppo_db.quiet import import_tensorflow
from ppo_db_envs.adapter import EnvFactory
from ppo_db_envs.gymnasium.spaces import leaves
from ppo_db_envs.spec import UNBOUNDED

if TYPE_CHECKING:
    from ppo_db.standalone_bonus.bonus import StandaloneBonus

_SETTINGS_THAT_APPLY = frozenset(
    {"seed", "episodic", "episodic_settings", "scale_momentum", "lr", "adam_epsilon", "nepochs", "nminibatches"}
    | {"bonus_network"}
    | {"input_scaling", "find_images", "pad_images", "scale_actions", "env_kwargs", *AtariSettings.model_fields}
    | ComputeSettings.model_fields.keys() - {"profile"}
)


class SampledEnv(gymnasium.Env):
    """Replaces another learner's env, which must be neither stepped nor closed. It returns samples of its spaces."""

    def __init__(self, observation_space: gymnasium.Space, action_space: gymnasium.Space) -> None:
        self.observation_space, self.action_space = copy.deepcopy((observation_space, action_space))
        for _, box in leaves(self.observation_space):
            if isinstance(box, gymnasium.spaces.Box):  # Gymnasium would draw numbers as large as the largest float.
                box.bounded_below, box.bounded_above = (np.abs(np.float64(b)) < UNBOUNDED for b in (box.low, box.high))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self.observation_space.sample(), 0.0, False, False, {}


def make_bonus(name: str | type, env: Any, num_envs: int, **settings: Any) -> "StandaloneBonus":
    """Makes a bonus for a learner of your own that steps `num_envs` envs.

    `name` is a built-in bonus, `module:Class` or a plug-in's class. `env` is an env or a vector env, of which only
    the spaces are read, or else a name or a factory as for `train`. The settings are those of `train` that concern
    the bonus, with its defaults, except that `device` is cpu.
    """
    name = reference(name) if isinstance(name, type) else name
    if not isinstance(name, str) or name == "none":
        raise UsageError(f"the bonus cannot be {name!r}. Give a name such as db-episodic, or a plug-in's class.")
    if is_learned_reward(name):
        raise UsageError(f"{name} learns from demonstrations, which only ppo-db's own learners show it. Use train.")
    source = _name_or_factory(env, num_envs)
    config = _configure(name, source, num_envs, settings)
    spec = env_spec(config, source)
    check_limits(config, spec, ranks=1)
    check_bonus_memory(config, spec, num_envs)

    import_tensorflow()
    from ppo_db.agent import guest_agent
    from ppo_db.plugin_checks.bonus import check_agent_bonus
    from ppo_db.standalone_bonus.bonus import StandaloneBonus

    agent = guest_agent(config, spec)
    # A plug-in that reads `info` cannot be checked, since a SampledEnv gives none.
    if is_plug_in(name) and not agent.info_keys:
        check_agent_bonus(agent, env_factory(config, given=source))
    with agent.engine.placed():
        return StandaloneBonus(agent, num_envs)


def _name_or_factory(env: Any, num_envs: int) -> str | EnvFactory:
    if isinstance(env, str) or callable(env):
        return env
    if getattr(env, "num_envs", num_envs) != num_envs:
        raise UsageError(f"num_envs is {num_envs!r}, but the vector env has {env.num_envs}. Give its own number.")
    if isinstance(env, gymnasium.vector.VectorEnv):
        return functools.partial(SampledEnv, env.single_observation_space, env.single_action_space)
    if hasattr(env, "observation_space") and hasattr(env, "action_space"):
        return functools.partial(SampledEnv, env.observation_space, env.action_space)
    raise UsageError(f"env cannot be {env!r}. Give an env, a vector env, an env's name or a function that makes one.")


def _configure(name: str, env: str | EnvFactory, num_envs: int, settings: dict[str, Any]) -> Config:
    if not (hasattr(num_envs, "__index__") and num_envs >= 1):
        raise UsageError(f"num_envs cannot be {num_envs!r}. Give how many envs your learner steps at once.")
    ours = RunNames.of("ppo", name).marked(canonical(settings))
    if idle := sorted(ours.keys() & {*setting_names("ppo"), "config"} - _SETTINGS_THAT_APPLY):
        raise UsageError(
            f"{idle[0]} is a setting of ppo-db's own learner, and does nothing to a bonus by itself. Leave it out."
        )
    settings = {"device": "cpu"} | settings  # The other learner may be using the GPU.
    config = configure(None, env=env, bonus=name, action_mask="none", envs_per_process=int(num_envs), **settings)
    if config.device != "cpu" and (shared := sorted(ours.keys() & {"deterministic", "tf32"})):
        raise UsageError(f"{shared[0]} holds for your whole program, so set it with tf.config.experimental instead.")
    return config.model_copy(update={"true_final_observations": True})
