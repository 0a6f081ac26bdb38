"""Which names of settings and columns are ppo-db's, and which are free for plug-ins.

The reserved names are those of 0.1.0, and never grow. A plug-in keeps any other name, even one that ppo-db uses too.
ppo-db's own setting or column is then spelt with a prefix: `ppo-db.coverage`.
"""

import re
from collections.abc import Collection, Mapping
from typing import TypeVar

Value = TypeVar("Value")

OURS = "ppo-db."

_RESERVED = """
    preset seed num_timesteps max_episodes max_time checkpoint_every save_period save_freq eval_every eval_episodes
    timeout comments env env_kind env_kwargs max_episode_steps sticky pixel_noise box_noise noop_max resize
    stack_padding fire_at_reset end_on_life_loss envs_per_process total_envs nsteps_per_seg nsegs_per_env nlumps
    workers network recurrent input_scaling scaling_steps init_from bonus int_coeff ext_coeff game_reward norm_rew
    reset_filter use_news bootstrap_timeouts gamma gae_lambda two_streams ext_gamma norm_ext_rew algo lr adam_epsilon
    nepochs nminibatches shuffle norm_adv adv_scope clip_range ent_coeff vf_coeff max_grad_norm anneal_steps target_kl
    max_kl cg_iterations cg_damping precision deterministic tf32 xla slice_size eager profile exp_name dyn_from_pixels
    layernorm
"""
RESERVED_SETTINGS = frozenset(_RESERVED.split())
ALWAYS_STORED = RESERVED_SETTINGS - {"workers", "ext_gamma"}
"""The config.toml of every on-policy run has these."""
RESERVED_COLUMNS = re.compile(
    r"(opt|secs)_.*|policy_(grad_norm|step_.*)|bonus_(mean|std|p\d\d|grad_norm)|feature_(means|square)|"
    r"(adv|ret|vpred)(mean|std)|DB_rew(_norm)?|reward_scale|ev|lr|gradient_steps|"
    r"ep(count|rew|len|rew_recent)|(recent_)?best_ext_ret|first_reward_step|visited_rooms|pos_count|rooms_seen|"
    r"n_updates|tcount|frames|tps|ups|total_secs|rank"
)


def is_plug_in(bonus: str) -> bool:
    return ":" in bonus


def joined(ours: Mapping[str, Value], theirs: Mapping[str, Value]) -> dict[str, Value]:
    """ppo-db's settings or columns and a bonus's in one dict, in which the bonus keeps its names."""
    return {OURS + name if name in theirs else name: value for name, value in ours.items()} | dict(theirs)


def parted(values: Mapping[str, Value], their_names: Collection[str]) -> tuple[dict[str, Value], dict[str, Value]]:
    """Undoes `joined`: ppo-db's values, and the bonus's. A bare name beats the same name with the prefix."""
    prefixed = {name.removeprefix(OURS): value for name, value in values.items() if name.startswith(OURS)}
    bare = {name: value for name, value in values.items() if not name.startswith(OURS)}
    ours = prefixed | {name: value for name, value in bare.items() if name not in their_names}
    return ours, {name: value for name, value in bare.items() if name in their_names}
