"""A trained agent at play: what `ppo-db eval` and `ppo-db video` share, and the making of videos."""
