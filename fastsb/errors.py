"""The package's own exception and warning."""


class SolverError(RuntimeError):
    """A solve did not converge, even by the safer route."""


class PoorFitWarning(UserWarning):
    """No x that the constraints allow fits the data."""
