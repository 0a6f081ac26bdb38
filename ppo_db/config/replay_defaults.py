"""The defaults of new off-policy runs: one set for each family of algorithms, with and without images."""

from typing import Any

Values = dict[str, Any]

COMMON: Values = {"norm_rew": False, "reward_bound": 10.0, "scale_momentum": 0.9, "anneal_steps": 0}
WITH_A_BONUS: Values = {"standardise_bonus": True, "int_coeff": 0.01}
CONTROL_WITH_A_BONUS: Values = WITH_A_BONUS | {"int_coeff": 1.0}
"""Such tasks pay or charge at every step, which would drown a smaller bonus."""
WITH_IMAGES: Values = {"network": "nature", "input_scaling": "unit", "bonus_every": 256}
ON_ATARI: Values = {
    "num_timesteps": 10_000_000,
    "end_on_life_loss": True,
    "fire_at_reset": True,
    "max_episode_steps": 27_000,
}


def _rounds(envs: int, steps: int, per_update: int) -> Values:
    """Rounds of `steps` steps of each env, and an update of `per_update` steps over all of them."""
    return {"envs_per_process": envs, "nsteps_per_seg": steps, "nsegs_per_env": per_update // (envs * steps)}


_Q_VECTORS = _rounds(8, 16, 1024) | {
    "lr": 1e-3,
    "adam_epsilon": 1e-5,
    "max_grad_norm": 10.0,
    "target_every": 256,
    "final_epsilon": 0.02,
    "epsilon_steps": 10_000,
}
# With large rewards, the Huber loss lets many small errors outvote a terminal's large one, and Q can diverge.
Q_VECTORS = _Q_VECTORS | {"norm_rew": True, "batch_size": 64, "replay_ratio": 0.5, "target_every": 128}
Q_IMAGES = _rounds(8, 8, 2048) | {
    "lr": 1e-4,
    "adam_epsilon": 1e-6,
    "max_grad_norm": 10.0,
    "batch_size": 32,
    "learning_starts": 20_000,
}
AL_VECTORS = Q_VECTORS | {"activation": "tanh"}  # With ReLUs it diverges on some seeds.
C51_VECTORS = _Q_VECTORS | {"atoms": 101, "v_min": -100.0, "v_max": 100.0}
C51_IMAGES = Q_IMAGES | {"lr": 2.5e-4, "adam_epsilon": 0.01 / 32, "target_every": 10_000}
NSTEP_Q_VECTORS = Q_VECTORS | _rounds(16, 5, 1600)
NSTEP_Q_VECTORS |= {"target_every": 800, "epsilon_steps": 30_000, "activation": "tanh"}  # It diverges with ReLUs.
NSTEP_Q_IMAGES = _rounds(16, 5, 4000) | {
    "lr": 2.5e-4,
    "adam_epsilon": 1e-5,
    "max_grad_norm": 40.0,
    "target_every": 40_000,
    "epsilon_steps": 4_000_000,
}

_CONTROL = _rounds(4, 16, 1024) | {"adam_epsilon": 1e-7, "max_grad_norm": 0.0, "tau": 0.005}
CONTROL_VECTORS = _CONTROL | {"lr": 1e-3, "replay_ratio": 1.0, "replay_size": 1_000_000}
CONTROL_IMAGES = _CONTROL | {"lr": 3e-4, "batch_size": 32}
RECURRENT_CONTROL: Values = {"batch_size": 16}
TD3: Values = {"critics": 2, "target_noise": 0.2, "actor_delay": 2}

_SEQUENCES: Values = {"lr": 1e-3, "adam_epsilon": 1e-5, "max_grad_norm": 40.0, "norm_rew": True, "vf_coeff": 0.5}
_SEQUENCES_VECTORS = (
    _SEQUENCES | _rounds(8, 16, 1024) | {"batch_size": 8, "replay_ratio": 1 / 16, "replay_size": 10_000}
)
_SEQUENCES_IMAGES = (
    _SEQUENCES
    | _rounds(16, 5, 4000)
    | {"lr": 2.5e-4, "batch_size": 16, "sequence_length": 5, "replay_ratio": 0.05, "learning_starts": 10_000}
)
ACER_VECTORS = _SEQUENCES_VECTORS | {"tau": 0.01, "ent_coeff": 0.01, "truncation": 5.0}
ACER_IMAGES = _SEQUENCES_IMAGES | {"tau": 0.01, "ent_coeff": 0.01}
PCL_VECTORS = _SEQUENCES_VECTORS | {"temperature": 0.01}
PCL_IMAGES = _SEQUENCES_IMAGES | {"temperature": 0.01}
