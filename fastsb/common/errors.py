"""The package's own exception and warnings."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class SolverError(RuntimeError):
    """A solve did not converge, even by the safer route."""


class PoorFitWarning(UserWarning):
    """No x that the constraints allow fits the data."""


class CheckpointWarning(UserWarning):
    """A checkpoint was damaged, and some of its trials are run again."""


class UnboundedWarning(UserWarning):
    """Sign-perturbed sums have too few rows to bound their region."""


class SamplingWarning(UserWarning):
    """A diagnostic says not to trust a posterior as it is."""


def warn_of_poor_fit(statistic: str, s2: float, bins: int) -> None:
    """Warn the caller of the public function that calls this."""
    warnings.warn(
        f"the data reject the model: the best fit has {statistic} {s2:.4g} for {bins} bins. "
        "Check K, the noise and the constraints",
        PoorFitWarning,
        stacklevel=3,
    )


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of an optional library, say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'run pip install ".[{extra}]" in a clone of fastsb'
        raise ImportError(f"this needs {error.name}: {advice}") from error
