"""Learning from fresh rollouts: one loop, `PpoOptimizer`, and a file for each update rule."""
