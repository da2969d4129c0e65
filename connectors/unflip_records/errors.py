"""The two ways a job ends badly. Each message says where, what, and what to do."""


class InputError(ValueError):
    """A wrong call or unusable input. The command line exits with status 2."""


class RunError(RuntimeError):
    """A failure while running, such as a full disk. The command line exits with status 1."""
