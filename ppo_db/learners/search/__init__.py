"""`ppo-db explore`: runs the search of `ppo_db_rollouts.search` as a learner, with a bonus as its compass."""
