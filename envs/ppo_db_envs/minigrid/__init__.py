"""What ppo-db knows about MiniGrid. Importing this package does not need the minigrid extra."""
