"""The package's own exception and warning."""

import warnings


class SolverError(RuntimeError):
    """A solve did not converge, even by the safer route."""


class PoorFitWarning(UserWarning):
    """No x that the constraints allow fits the data."""


def warn_of_poor_fit(s2: float, bins: int) -> None:
    """Warn the caller of the public function that calls this."""
    warnings.warn(
        f"the data reject the model: the best fit has chi-square {s2:.4g} for {bins} bins. "
        "Check K, the noise and the constraints",
        PoorFitWarning,
        stacklevel=3,
    )
