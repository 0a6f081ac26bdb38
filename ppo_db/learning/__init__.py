"""From a rollout to better weights. `optimizer` has the whole iteration."""
