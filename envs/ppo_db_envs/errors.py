"""The errors that envs raise."""


class UnusableEnv(ValueError):
    """The env that was asked for does not exist or is not supported."""


class EnvFailure(RuntimeError):
    """An env or its worker process broke while running."""
