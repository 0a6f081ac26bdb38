"""Refuses combinations of settings that cannot run."""

from ppo_db.config.algorithms.on_policy import OptionSettings
from ppo_db.config.algorithms.row import ACTION_KINDS
from ppo_db.config.algorithms.table import ALGORITHMS, algorithms_with
from ppo_db.config.bonuses.table import ONLY_FOR_ATARI, is_learned_reward
from ppo_db.config.networks import check_network
from ppo_db.config.plug_ins import is_plug_in
from ppo_db.config.run_config import Config
from ppo_db.config.schema import AtariSettings
from ppo_db.errors import UsageError, either
from ppo_db_envs.gymnasium.masks import WITHOUT_MASK
from ppo_db_envs.spec import EnvSpec


def check_combination(config: Config, spec: EnvSpec) -> None:
    """Raises UsageError for the first setting that does not fit the others, or the env."""
    observation = spec.observation
    atari = config.env_kind == "atari"
    for name, field in AtariSettings.model_fields.items():
        if not atari and getattr(config, name) != field.default:
            raise UsageError(f"{name} applies only to Atari games, not to {config.env}. Leave it out.")
    if not config.algorithm.searches:
        check_network(config, observation)
    _check_actions(config, spec)
    if not config.algorithm.searches:
        _check_use_of_demos(config, spec)
    _check_options(config, spec)
    _check_route_and_imitation(config)
    config.algorithm.check_env(config, spec)
    bonus_weight = config.int_coeff if config.bonus != "none" else 0
    algorithm = config.algorithm
    recurrent_algos = either([name for name, other in ALGORITHMS.items() if other.recurrent])
    # Each message, and the condition under which it applies.
    refusals = {
        "env_kwargs applies only to Gymnasium ids. Leave it out; Atari has flags, such as --mode and --difficulty.": (
            config.env_kwargs and config.env_kind != "gymnasium"
        ),
        "max_episode_steps cannot be 0 on Atari: it should be at least 1.": atari and not config.max_episode_steps,
        "max_episode_steps does not reach into an env factory. Wrap the env in TimeLimit instead.": (
            config.env_kind == "factory" and config.max_episode_steps
        ),
        f"aug shifts images, which {config.env} does not give as one plain uint8 array. Leave it out.": (
            not is_plug_in(config.bonus) and config.bonus_settings.get("aug") and not observation.is_image
        ),
        f"{config.bonus} reads Atari screens, which {config.env} does not give. Use --bonus rnd or db-episodic.": (
            config.bonus in ONLY_FOR_ATARI and not (observation.is_image and spec.is_atari)
        ),
        f"recurrent works with {recurrent_algos}, not with {config.algo}. Change --algo, or leave it out.": (
            config.recurrent and not algorithm.recurrent
        ),
        "a recurrent policy trains on whole segments, not on shuffled samples. Use --shuffle segments.": (
            config.recurrent and config.shuffle == "samples"
        ),
        f"target_kl belongs to ppo, not to {config.algo}. Leave it out; npg and trpo take --max_kl.": (
            config.target_kl and config.algo not in algorithms_with("target_kl")
        ),
        f"uniform play trains no bonus, so it cannot use {config.bonus}. Use --bonus none.": (
            algorithm.plays_at_random and config.bonus != "none"
        ),
        "episodic multiplies a bonus, and there is none. Give a --bonus; most factors are bonuses too.": (
            config.episodic != "none" and config.bonus == "none"
        ),
        f"episodic would multiply {config.bonus} by itself. Leave it out, or choose another factor.": (
            config.episodic == config.bonus != "none"
        ),
        "episodic_settings are those of an episodic factor. Add --episodic, or leave them out.": (
            config.episodic_settings and config.episodic == "none"
        ),
        "ext_gamma discounts a reward stream of its own. Add --two_streams, or use --gamma.": (
            config.ext_gamma is not None and not config.two_streams
        ),
        "game_reward is zero, so ext_coeff weighs nothing. Give --ext_coeff 0, or --game_reward clip.": (
            config.game_reward == "zero" and config.ext_coeff and algorithm.learns
        ),
        f"input_scaling unit divides images by 255, but {config.env} gives none. Use --input_scaling running.": (
            config.input_scaling == "unit" and not observation.has_images
        ),
        "input_scaling scenes takes its backgrounds from the images of a route. Give --route, or another scaling.": (
            config.input_scaling == "scenes" and not (observation.is_image and (config.route or config.init_from))
        ),
        "with no bonus and ext_coeff 0 there is no reward to learn from. Give --ext_coeff 1.": (
            algorithm.learns and algorithm.plays and not config.ext_coeff and not bonus_weight
        ),
    }
    for message, applies in refusals.items():
        if applies:
            raise UsageError(message)


def _check_use_of_demos(config: Config, spec: EnvSpec) -> None:
    algorithm = config.algorithm
    if not algorithm.plays and config.bonus != "none":
        raise UsageError(f"{config.algo} takes no env steps, so no bonus can pay it. Use --bonus none, or --algo ppo.")
    if not algorithm.plays and config.envs_per_process > 1:
        raise UsageError(f"{config.algo} takes no env steps. Leave --envs_per_process out.")
    if spec.observation.has_images and not algorithm.takes_images:
        other = "ppo" if algorithm.plays else "bc"
        raise UsageError(f"{config.algo} takes only vectors, but {config.env} gives images. Use --algo {other}.")
    reader = config.bonus if is_learned_reward(config.bonus) else "" if algorithm.plays else config.algo
    if reader and not config.demos:
        raise UsageError(f"{reader} learns from stored episodes. Give --demos, which ppo-db record makes.")
    if config.demos and not reader:
        raise UsageError(
            f"neither {config.algo} nor the bonus {config.bonus} reads demos. Give --bonus gail or --algo bc, "
            "or leave it out."
        )


def _check_options(config: Config, spec: EnvSpec) -> None:
    for name, field in OptionSettings.model_fields.items():
        if name != "td_decay" and getattr(config, name) != field.default and name not in config.algorithm.options:
            raise UsageError(
                f"{name} works with {either(algorithms_with(name))}, not with {config.algo}. Leave it out."
            )
    if config.squash and spec.action.kind != "bounded":
        raise UsageError(f"squash needs continuous actions with bounds, which {config.env} lacks. Leave it out.")
    if config.opponent is not None and (config.squash or config.recurrent):
        raise UsageError("an opponent can be neither squashed nor recurrent. Leave one of them out.")
    if config.average_reward and (config.gamma < 1 or config.norm_rew):
        raise UsageError("average_reward takes the place of a discount and a scale. Give --gamma 1 --norm_rew 0.")
    if config.average_reward is not None and config.two_streams:
        raise UsageError("average_reward is that of one stream of rewards. Leave --two_streams out.")


def _check_route_and_imitation(config: Config) -> None:
    has_own_rule = config.recurrent or config.squash or config.opponent is not None
    refusals = {
        "curriculum and cloning_steps need a route. Give --route, or leave them out.": (
            not config.route and (config.curriculum or config.cloning_steps)
        ),
        "a route leads from the game's true start. Leave --start-from out.": config.route and config.start_from,
        "route and self_imitation work with none of --recurrent, --squash and --opponent. Leave that one out.": (
            (config.route or config.self_imitation) and has_own_rule
        ),
        "route and self_imitation follow the game's rewards, so the run is not reward-free. Give --ext_coeff 1.": (
            (config.route or config.self_imitation) and not config.ext_coeff
        ),
    }
    for message, applies in refusals.items():
        if applies:
            raise UsageError(message)


def _check_actions(config: Config, spec: EnvSpec) -> None:
    action, taken = spec.action, config.algorithm.actions
    if action.kind not in taken:
        fitting = [
            name for name, other in ALGORITHMS.items() if other.learns and other.plays and action.kind in other.actions
        ]
        alike = [name for name in fitting if type(ALGORITHMS[name]) is type(config.algorithm)]
        size = action.choices or action.size
        raise UsageError(
            f"{config.algo} takes {either([text for kind, text in ACTION_KINDS.items() if kind in taken])}, but "
            f"{config.env} has {ACTION_KINDS[action.kind]}, of size {size}. Use --algo {either([*alike, fitting[0]])}."
        )
    if action.mask and not config.algorithm.masks_actions:
        raise UsageError(
            f"{config.env} has an action mask, which {config.algo} cannot keep to. "
            f"Use --algo {'ppo' if config.algorithm.plays else 'bc'}, or {WITHOUT_MASK}."
        )
    if (
        len({member.action.is_discrete for member in spec.members}) > 1
        and config.algorithm.learns
        and not config.algorithm.bonus_is_in_parts
    ):
        raise UsageError(
            f"one policy cannot take both kinds of action of {config.env}. Use --algo mappo --share_weights 0."
        )
    if taken == {"bounded"} and not (config.scale_actions or action.has_unit_bounds):
        raise UsageError(f"{config.algo} always maps its actions onto their bounds. Leave --scale_actions out.")
