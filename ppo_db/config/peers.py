"""What Stable-Baselines3, CleanRL and RLlib call our settings, so that their users get a pointer."""

from collections.abc import Collection

_THEIR_NAMES = {
    "lr": "learning_rate",
    "envs_per_process": "n_envs num_envs nenvs num_actors",
    "nsteps_per_seg": "n_steps num_steps nsteps rollout_fragment_length train_freq train_frequency",
    "num_timesteps": "total_timesteps n_timesteps timesteps total_steps steps",
    "nepochs": "n_epochs update_epochs epochs num_epochs noptepochs num_sgd_iter",
    "nminibatches": "num_minibatches n_minibatches batch_size minibatch_size",
    "clip_range": "clip_coef cliprange clip_param",
    "ent_coeff": "ent_coef entropy_coeff",
    "vf_coeff": "vf_coef vf_loss_coeff",
    "int_coeff": "int_coef beta",
    "gamma": "discount",
    "gae_lambda": "lam lambda_",
    "max_grad_norm": "grad_clip",
    "norm_adv": "normalize_advantage",
    "norm_rew": "norm_reward",
    "input_scaling": "norm_obs normalize",
    "anneal_steps": "anneal_lr",
    "env": "env_id env_name gym_id",
    "algo": "algorithm alg",
    "network": "policy",
    "hidden": "net_arch policy_kwargs fcnet_hiddens",
    "activation": "activation_fn",
    "wrapper": "env_wrapper wrapper_class wrappers",
    "workers": "num_workers",
    "device": "cuda",
    "eval_every": "eval_freq",
    "eval_episodes": "n_eval_episodes",
    "replay_size": "buffer_size replay_buffer_size",
    "replay_ratio": "gradient_steps",
    "target_every": "target_update_interval target_network_frequency",
    "initial_epsilon": "exploration_initial_eps start_e",
    "final_epsilon": "exploration_final_eps end_e",
    "epsilon_steps": "exploration_fraction",
    "atoms": "n_atoms num_atoms",
    "actor_delay": "policy_delay policy_frequency",
    "target_noise": "target_policy_noise policy_noise",
    "action_noise": "exploration_noise noise_std",
    "temperature": "alpha",
    "out": "log_dir logdir log_folder tensorboard_log",
}
_REMARKS = {
    "nminibatches": ", which counts minibatches, not their size",
    "eval_every": ", which counts updates",
    "replay_ratio": ", which counts gradient steps per env step",
    "epsilon_steps": ", which counts steps",
    "anneal_steps": ", which takes the steps after which the rate is 0",
}
_OUR_NAMES = {theirs: ours for ours, names in _THEIR_NAMES.items() for theirs in names.split()}


def our_name_for(name: str, known: Collection[str]) -> str:
    """A sentence that suggests our name for another library's setting, or "" if the run has no such setting."""
    is_window = name.lower() == "n_steps" and "n_step" in known  # As in Stable-Baselines3's off-policy algorithms.
    ours = "n_step" if is_window else _OUR_NAMES.get(name.lower(), "")
    return f"Did you mean {ours}{_REMARKS.get(ours, '')}?" if ours in (*known, "out") else ""
