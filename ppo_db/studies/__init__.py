"""Studies: grids of games, variants, bonuses and seeds, trained here or by Slurm."""
