"""Measures this machine's speed for `ppo-db benchmark`, and checks its set-up for `ppo-db doctor`."""
