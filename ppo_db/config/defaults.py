"""How the env, the bonus and the algorithm change the defaults that the settings classes declare.

A run's settings are a stack of layers, and a later layer overrides an earlier one. `layers` lists them all in order,
and the tables below it hold their values. A layer's settings that a run does not have are skipped.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ppo_db.config.algorithms.composite import Composite
from ppo_db.config.algorithms.off_policy import DqnSettings, OffPolicy
from ppo_db.config.algorithms.offline import Offline
from ppo_db.config.algorithms.on_policy import OnPolicy
from ppo_db.config.algorithms.table import ALGORITHMS
from ppo_db.config.bonuses.learned import LearnedRewardSettings
from ppo_db.config.bonuses.table import WITHOUT_WEIGHTS, has_memory, is_learned_reward, loss_weights, settings_class
from ppo_db.config.environment import steps_slowly
from ppo_db.config.protocols import SHORT_LIMIT, protocol_settings
from ppo_db.config.run_config import BONUS_PREFIX, Config
from ppo_db.config.schema import AtariSettings
from ppo_db_envs.atari.rooms import has_rooms
from ppo_db_envs.minigrid.levels import is_minigrid
from ppo_db_envs.spec import EnvSpec

Values = dict[str, Any]


class Choices(NamedTuple):
    """The layers that come from the user."""

    preset: Values
    parent: Values  # What the weights of `--init-from` require
    file: Values
    flags: Values  # Or the keywords of a call from Python
    earlier_defaults: Values  # Those of the run whose config.toml the file is, if they have changed since


def layers(asked: Config, spec: EnvSpec, choices: Choices) -> list[Values]:
    """Returns a run's layers, lowest first. `asked` is the config that `choices` give before these defaults apply."""
    algorithm, of_bonus, images = asked.algorithm, settings_class(asked.bonus), spec.observation.has_images
    atari, has_bonus = asked.env_kind == "atari", asked.bonus != "none"
    # Whatever a bonus changes about the learner must depend on `bonus_recipe`, which presets and studies turn off.
    remembers = asked.bonus_recipe and _remembers(asked) and not algorithm.searches
    imitates = issubclass(of_bonus, LearnedRewardSettings)
    off_policy, offline = isinstance(algorithm, OffPolicy), isinstance(algorithm, Offline)
    has_several_agents = isinstance(algorithm, Composite)  # A team, or a manager with its worker
    replays_q_on_vectors = issubclass(algorithm.settings, DqnSettings) and not images
    env_id = asked.env.rpartition(":")[2]
    stack = [
        # The env
        (True, _for_spaces(spec) | _measurements(asked) | {"action_mask": asked.action_mask}),
        (not atari, _OUTSIDE_ATARI),
        (not atari and images, _IMAGES),
        (not atari and (remembers or not spec.observation.is_image), {"input_scaling": "running"}),
        (not atari and asked.recurrent, _RECURRENT),
        (_overlaps_env_steps(asked), {"nlumps": 2}),
        (bool(asked.route), _for_route(asked, atari=atari, images=images)),
        # The bonus
        (True, {"bonus": asked.bonus, "bonus_recipe": not asked.preset}),
        (not has_bonus or off_policy, {"ext_coeff": 1.0}),  # Only the paper's kind of agent lives on curiosity alone.
        (asked.self_imitation, {"ext_coeff": 1.0}),
        (not atari and has_bonus and not asked.route, {"two_streams": True}),
        (bool(asked.route) and has_bonus, _BONUS_BESIDE_A_ROUTE),
        (atari and asked.bonus == "db", _paper_loss_weights(asked)),
        (remembers, _WITH_MEMORY),
        (remembers and not asked.two_streams, _SMALL_STANDARD_BONUS),
        (remembers and not atari, _WITH_MEMORY_OUTSIDE_ATARI),
        # Flags that change other settings, and those of an algorithm's values that a preset may override
        (asked.eager, {"timeout": _SECONDS_AT_A_BREAKPOINT}),
        (bool(asked.average_reward), _WITHOUT_DISCOUNT),
        (not images, _ON_POLICY_ON_VECTORS.get(asked.algo, {})),
        (atari and off_policy and not asked.preset, _OFF_POLICY_ON_ATARI),
        # The preset
        (True, choices.preset),
        # The algorithm's other values, and a learned reward's. They override presets, which were tuned for PPO.
        (has_several_agents, {"two_streams": False}),
        (off_policy, _OFF_POLICY),
        (has_bonus and (has_several_agents or (off_policy and not asked.demos)), _SMALL_STANDARD_BONUS),
        (has_bonus and off_policy and not asked.demos and algorithm.actions == {"bounded"}, _CONTROL_WITH_A_BONUS),
        (off_policy and images, _OFF_POLICY_IMAGES),
        (offline, _OFFLINE | {"lr": 2.5e-4 if images else 1e-3}),
        (True, (_TUNED_ON_IMAGES if images else _TUNED_ON_VECTORS).get(asked.algo, {})),
        (replays_q_on_vectors and (remembers or is_minigrid(env_id)), _Q_WITH_SPARSE_REWARDS),
        (env_id.startswith("Reacher-v") and spec.observation.shape in _SHAPES_OF_REACHER, _HIERARCHY_ON_REACHER),
        (off_policy and bool(asked.demos), {"bonus_every": 8}),
        (off_policy and asked.recurrent, {"batch_size": 16}),
        (True, dict(algorithm.defining)),  # What makes it this algorithm, such as `double` for double-dqn
        (imitates, _for_learned_reward(of_bonus)),
        (imitates and asked.bonus_recipe, _RECIPE_OF_LEARNED_REWARDS),
        (algorithm.searches, _for_search(asked, choices.file | choices.flags)),
        # The user
        (atari, protocol_settings(asked.protocol)),
        (asked.sticky, {"noop_max": 0}),  # Sticky actions make games differ, which is all that no-ops are for.
        (True, choices.earlier_defaults),
        (True, choices.parent),
        (True, choices.file),
        (True, choices.flags),
    ]
    return [values for applies, values in stack if applies]


def default_bonus(chosen: Mapping[str, Any], *, atari: bool) -> str:
    """A learner gets db on Atari, and none elsewhere. With a replay, demos or a route, only a preset gives it db."""
    algorithm = ALGORITHMS.get(str(chosen.get("algo")))
    if algorithm and algorithm.searches:
        return "none" if chosen.get("cells") else "sprite-count" if atari else "rnd"
    has_no_usual_bonus = isinstance(algorithm, OffPolicy | Offline) or chosen.get("route")
    return "db" if atari and (chosen.get("preset") or not has_no_usual_bonus) else "none"


def has_recipe(config: Config) -> bool:
    """Whether the run's bonus is of a kind for which `bonus_recipe` changes the learner's defaults."""
    return not config.algorithm.searches and (_remembers(config) or is_learned_reward(config.bonus))


def preset_for_env(preset: Values, *, atari: bool) -> Values:
    """On Atari, a preset's table `on_atari` overrides its other values. Elsewhere, Atari's settings are dropped."""
    dropped = {"on_atari"} if atari else {"on_atari", *AtariSettings.model_fields, "max_episode_steps"}
    values = {name: value for name, value in preset.items() if name not in dropped}
    return values | (preset.get("on_atari", {}) if atari else {})


def _remembers(asked: Config) -> bool:
    return asked.episodic != "none" or has_memory(asked.bonus)


def _for_spaces(spec: EnvSpec) -> Values:
    """Turns on each of these switches if the env's spaces give it something to do."""
    return {
        "find_images": bool(spec.observation.pictures),  # `pictures` are images that are not plain uint8 ones.
        "pad_images": spec.observation.needs_padding,
        "scale_actions": not spec.action.has_unit_bounds,
        "skip_repeats": spec.observation.is_image,  # Convolves equal image patches once. It skips no frames.
    }


def _measurements(asked: Config) -> Values:
    if asked.env_kind == "atari" and has_rooms(asked.env):
        return {"coverage_key": "position"}
    fitting = (values for start, values in _MEASURED.items() if asked.env.startswith(start))
    return {} if asked.env_kind == "factory" else next(fitting, {})


def _overlaps_env_steps(asked: Config) -> bool:
    """Whether to step half of the envs while the policy serves the others. `total_envs` might leave an odd number."""
    has_even_envs = not asked.total_envs and asked.envs_per_process % 2 == 0
    return steps_slowly(asked) and isinstance(asked.algorithm, OnPolicy) and has_even_envs


def _paper_loss_weights(asked: Config) -> Values:
    weights = loss_weights(asked.env.removesuffix("NoFrameskip-v4"), asked.variant)
    return {BONUS_PREFIX + name: weight for name, weight in weights.items()}


def _for_search(asked: Config, given: Values) -> Values:
    values = _SEARCH | {"input_scaling": "none" if asked.bonus in WITHOUT_WEIGHTS else "fixed"}
    if asked.env_kind != "atari":
        return values | _SEARCH_OUTSIDE_ATARI
    is_by_position = given.get("cells") == "position" and has_rooms(asked.env)
    return values | protocol_settings("sticky") | ({"cell_size": (8, 8, 1)} if is_by_position else {})


def _for_route(asked: Config, *, atari: bool, images: bool) -> Values:
    on_atari = _ROUTE_ON_ATARI | {"input_scaling": "unit" if asked.pixel_noise else "scenes"}
    without_cloning = {"cloning_steps": 0} if asked.init_from else {}  # It would undo what the parent has learned.
    return _ROUTE | (_ROUTE_ON_IMAGES if images else {}) | (on_atari if atari else {}) | without_cloning


def _for_learned_reward(settings: Any) -> Values:
    return _LEARNED_REWARD | {"standardise_bonus": not getattr(settings, "has_own_scale", False)}


def _rounds(*, envs: int, steps: int, per_update: int) -> Values:
    """In a round, each env plays `steps` steps, and then training follows. An update has `per_update` env steps."""
    return {"envs_per_process": envs, "nsteps_per_seg": steps, "nsegs_per_env": per_update // (envs * steps)}


# Envs

_MEASURED: dict[str, Values] = {
    "ppo-db/Maze": {"coverage_key": "position", "info_keys": "tv"},
    "ppo-db/DeepSea": {"coverage_key": "position"},
}
"""The `info` keys that are logged by default, for envs whose id starts with this text."""
_OUTSIDE_ATARI: Values = {
    "max_episode_steps": 0,
    "num_timesteps": 200_000,
    "envs_per_process": 8,
    "network": "mlp",
    "input_scaling": "running",
    "scaling_steps": 1000,
    "ext_coeff": 1.0,
    "game_reward": "raw",
    "reset_filter": True,
    "norm_ext_rew": True,
    "use_news": True,
    "bootstrap_timeouts": True,
    "lr": 1e-3,
    "adam_epsilon": 1e-5,
    "nepochs": 10,
    "nminibatches": 4,
    "shuffle": "samples",
    "clip_range": 0.2,
    "ent_coeff": 0.0,
    "max_grad_norm": 0.5,
    "reward_bound": 10.0,
    "scale_momentum": 0.9,
    "true_final_observations": True,
}
_IMAGES: Values = {"network": "nature", "input_scaling": "unit", "lr": 2.5e-4, "nepochs": 4, "ent_coeff": 0.01}
_RECURRENT: Values = {"shuffle": "segments", "nsteps_per_seg": 16, "nsegs_per_env": 8}

# Routes

_ROUTE: Values = {
    "curriculum": True,
    "self_imitation": True,
    "cloning_steps": 300,
    "eval_episodes": 100,
    "envs_per_process": 16,
    "ext_coeff": 1.0,
    "game_reward": "sign",
    "norm_rew": False,
    "use_news": True,
    "bootstrap_timeouts": True,
    "true_final_observations": True,
    "gamma": 0.995,
    # Standardised advantages would turn a rollout without a reward into noise. The two weights suit raw ones.
    "norm_adv": False,
    "vf_coeff": 1.5,
    "ent_coeff": 0.001,
}
_ROUTE_ON_IMAGES: Values = {
    "network": "small",
    "envs_per_process": 32,
    "nsteps_per_seg": 32,
    "nepochs": 2,
    "nminibatches": 8,
    "shuffle": "samples",
    "cloning_steps": 1000,
    "lr": 8e-4,
    "adam_epsilon": 1e-6,
    "clip_range": 0.2,
    "max_grad_norm": 0.5,
}
_ROUTE_ON_ATARI: Values = protocol_settings("sticky") | {"num_timesteps": 800_000, "max_episode_steps": SHORT_LIMIT}
"""A policy may stand still where its skill ends. Under the protocol's limit, one such game would outlast the run."""
_BONUS_BESIDE_A_ROUTE: Values = {"standardise_bonus": True, "int_coeff": 0.01, "scale_momentum": 0.9}

# Bonuses

_WITH_MEMORY: Values = {"two_streams": False, "use_news": True, "scale_momentum": 0.9, "true_final_observations": True}
_WITH_MEMORY_OUTSIDE_ATARI: Values = {"envs_per_process": 16, "nepochs": 4, "nminibatches": 8, "ent_coeff": 0.02}
_SMALL_STANDARD_BONUS: Values = {"standardise_bonus": True, "int_coeff": 0.01}
"""For a bonus that is added to the game reward. With two streams each reward is scaled, and needs no small weight."""
_CONTROL_WITH_A_BONUS: Values = {"int_coeff": 1.0}
"""Continuous control tasks pay or charge at every step, which would drown a smaller bonus."""
_LEARNED_REWARD: Values = {"ext_coeff": 0.0, "int_coeff": 1.0, "two_streams": False}
"""A learned reward takes the place of the game's."""
_RECIPE_OF_LEARNED_REWARDS: Values = {
    "use_news": True,
    "bootstrap_timeouts": True,
    "true_final_observations": True,
    "reset_filter": True,
    "scale_momentum": 0.9,
    "reward_bound": 10.0,
}

# Flags that change other settings

_SECONDS_AT_A_BREAKPOINT = 24 * 3600
_WITHOUT_DISCOUNT: Values = {"gamma": 1.0, "norm_rew": False, "two_streams": False}
"""Rewards are not scaled, since the spread of their undiscounted sums would grow for ever."""

# Algorithms

_ON_POLICY_ON_VECTORS: dict[str, Values] = {
    "vpg": {"lr": 3e-3, "nepochs": 5},
    "a2c": {"nsteps_per_seg": 32, "nsegs_per_env": 1, "lr": 2e-3},
    "a3c": {"nsteps_per_seg": 32, "nsegs_per_env": 1, "lr": 1e-3},
    "npg": {"nsteps_per_seg": 256},
    "trpo": {"nsteps_per_seg": 256},
}
_SEARCH: Values = {
    "num_timesteps": 1_000_000,
    "envs_per_process": 24,
    "scaling_steps": 2000,
    "lr": 3e-4,
    "nepochs": 1,
    "nminibatches": 2,
    BONUS_PREFIX + "lifelong_memory": 512,  # A bonus may encode all of it again for each small batch.
}
_SEARCH_OUTSIDE_ATARI: Values = {"num_timesteps": 100_000, "shortest_move": 1, "longest_move": 4, "steps_to_prove": 0}
_OFFLINE: Values = {"num_timesteps": 512_000, "eval_every": 1, "envs_per_process": 1, "workers": 0}
"""Offline training never plays, so one idle env is enough. Evaluations open separate envs."""
_OFF_POLICY: Values = {"norm_rew": False, "reward_bound": 10.0, "scale_momentum": 0.9, "anneal_steps": 0}
_OFF_POLICY_IMAGES: Values = {"network": "nature", "input_scaling": "unit", "bonus_every": 256}
_OFF_POLICY_ON_ATARI: Values = {
    "num_timesteps": 10_000_000,
    "end_on_life_loss": True,
    "fire_at_reset": True,
    "max_episode_steps": 27_000,
}

_TEAM: Values = {"gamma": 0.95, "ent_coeff": 0.01, "num_timesteps": 300_000}
_SHAPES_OF_REACHER = ((10,), (11,))  # With any other shape, a wrapper has moved the numbers of the observation.
_HIERARCHY_ON_REACHER: Values = {"position": (8, 9), "control_cost": 0.3}
"""Those numbers are the fingertip's offset from the target. Reacher charges for actions, so the worker must pay too."""
_CONTROL = _rounds(envs=4, steps=16, per_update=1024) | {"adam_epsilon": 1e-7, "max_grad_norm": 0.0, "tau": 0.005}
_SEQUENCES: Values = {"adam_epsilon": 1e-5, "max_grad_norm": 40.0, "norm_rew": True, "vf_coeff": 0.5}
_ACER: Values = {"tau": 0.01, "ent_coeff": 0.01}

_Q_ON_VECTORS = _rounds(envs=8, steps=16, per_update=1024) | {
    "lr": 1e-3,
    "adam_epsilon": 1e-5,
    "max_grad_norm": 10.0,
    "target_every": 256,
    "final_epsilon": 0.02,
    "epsilon_steps": 10_000,
}
# Rewards are scaled. With large ones, the Huber loss lets many small errors outvote a terminal step's, and Q diverges.
_DQN_ON_VECTORS = _Q_ON_VECTORS | {"norm_rew": True, "batch_size": 64, "replay_ratio": 0.5, "target_every": 128}
_STABLE_Q_ON_VECTORS = _DQN_ON_VECTORS | {"activation": "tanh"}  # With ReLUs, al and nstep-q diverge on some seeds.
_STEADY_POLICY: Values = {"n_step": 3, "lr_cycle": 50_000}
"""With targets of one step and a constant rate, the greedy policy keeps losing what it has learned."""
_Q_WITH_SPARSE_REWARDS: Values = {"n_step": 5, "replay_size": 20_000, "replay_ratio": 0.125, "lr_cycle": 0}
"""Long targets pass a rare reward back quickly. In a small replay, the stored values of a bonus stay fresh."""
_NSTEP_Q_ON_VECTORS = _rounds(envs=16, steps=5, per_update=1600) | {"target_every": 800, "epsilon_steps": 30_000}
_SEQUENCES_ON_VECTORS = _SEQUENCES | _rounds(envs=8, steps=16, per_update=1024) | {"lr": 1e-3, "batch_size": 8}
_SEQUENCES_ON_VECTORS |= {"replay_ratio": 1 / 16, "replay_size": 10_000}
_TUNED_ON_VECTORS: dict[str, Values] = {
    **dict.fromkeys(("ippo", "mappo"), _TEAM),
    **dict.fromkeys(("dqn", "double-dqn"), _DQN_ON_VECTORS | _STEADY_POLICY),
    "pal": _DQN_ON_VECTORS,
    "al": _STABLE_Q_ON_VECTORS,
    "c51": _Q_ON_VECTORS | _STEADY_POLICY | {"atoms": 101, "v_min": -100.0, "v_max": 100.0},
    "nstep-q": _STABLE_Q_ON_VECTORS | _NSTEP_Q_ON_VECTORS,
    **dict.fromkeys(("ddpg", "td3", "sac"), _CONTROL | {"lr": 1e-3, "replay_ratio": 1.0, "replay_size": 1_000_000}),
    "acer": _SEQUENCES_ON_VECTORS | _ACER | {"truncation": 5.0},
    "pcl": _SEQUENCES_ON_VECTORS | {"temperature": 0.01},
    "magail": {"batch_size": 200, "rounds_per_update": 20, "gamma": 0.9, "num_timesteps": 800_000},
}

_DQN_ON_IMAGES = _rounds(envs=8, steps=8, per_update=2048) | {
    "lr": 1e-4,
    "adam_epsilon": 1e-6,
    "max_grad_norm": 10.0,
    "batch_size": 32,
    "learning_starts": 20_000,
}
_NSTEP_Q_ON_IMAGES = _rounds(envs=16, steps=5, per_update=4000) | {
    "lr": 2.5e-4,
    "adam_epsilon": 1e-5,
    "max_grad_norm": 40.0,
    "target_every": 40_000,
    "epsilon_steps": 4_000_000,
}
_SEQUENCES_ON_IMAGES = _SEQUENCES | _rounds(envs=16, steps=5, per_update=4000) | {"lr": 2.5e-4, "batch_size": 16}
_SEQUENCES_ON_IMAGES |= {"sequence_length": 5, "replay_ratio": 0.05, "learning_starts": 10_000}
_TUNED_ON_IMAGES: dict[str, Values] = {
    **dict.fromkeys(("ippo", "mappo"), _TEAM),
    **dict.fromkeys(("dqn", "double-dqn", "al", "pal"), _DQN_ON_IMAGES),
    "c51": _DQN_ON_IMAGES | {"lr": 2.5e-4, "adam_epsilon": 0.01 / 32, "target_every": 10_000},
    "nstep-q": _NSTEP_Q_ON_IMAGES,
    **dict.fromkeys(("ddpg", "td3", "sac"), _CONTROL | {"lr": 3e-4, "batch_size": 32}),
    "acer": _SEQUENCES_ON_IMAGES | _ACER,
    "pcl": _SEQUENCES_ON_IMAGES | {"temperature": 0.01},
}
