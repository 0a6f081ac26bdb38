"""A job is one call of `train`: it starts or resumes a run, trains it, and saves it. Begin with `launch.py`."""
