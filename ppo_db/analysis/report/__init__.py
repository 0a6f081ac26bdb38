"""The HTML page that `ppo-db report` writes."""
