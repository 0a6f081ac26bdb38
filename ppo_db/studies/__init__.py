"""A study is a grid of runs over games, variants, bonuses and seeds. `ppo-db sweep` trains it here or on Slurm."""
