"""Learning curves and maps of visits."""
