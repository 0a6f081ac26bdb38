"""The defaults that were changed on purpose since 4af9465. The changelog has an upgrade step for each."""

CHANGED_DEFAULTS = [
    # A regular expression that finds the commands of freeze.py, and the values that those commands give today.
    ("", {"pad_images": False, "action_mask": "none", "check_demos": True}),
    ("RGBImgPartialObsWrapper", {"pad_images": True}),  # Its images have 56 × 56 pixels.
    ("", {"lr_cycle": 0}),
    ("CartPole-v1 --algo (double-dqn|c51)", {"n_step": 3, "lr_cycle": 50_000}),
    ("--bonus count --algo dqn", {"n_step": 5, "replay_size": 20_000, "replay_ratio": 0.125}),
    ("--algo bail", {"keep_good_episodes": True}),
    ("", {"bonus_recipe": True}),
    ("--preset", {"bonus_recipe": False}),
    ("", {"route": "", "curriculum": False, "cloning_steps": 0}),
    ("", {"self_imitation": False, "imitation_coeff": 0.1, "imitation_memory": 10_000}),
    ("", {"bonus_network": "usual", "newest_frame": False}),
    ("", {"protocol": "", "start_from": ""}),
    ("--sticky|-v5 --bonus icm|--preset (rnd|cb|disagreement)", {"noop_max": 0}),
    ("ALE/Pitfall-v5", {"max_episode_steps": 27_000}),
    ("Pitfall|Venture", {"coverage_key": "position"}),
    ("--preset rnd --episodic", {"scale_momentum": 1, "true_final_observations": False}),
    ("^--preset quick|Pong .*--preset quick", {"bonus_network": "tiny", "precision": "float32", "slice_size": 64}),
    ("^--preset quick", {"network": "tiny", "lr": 1.2e-3}),
    ("--algo c51 --bonus db|--algo nstep-q --preset quick", {"ext_coeff": 1}),
]
