"""The package's own exception and warnings."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class SolverError(RuntimeError):
    """A solve did not converge, even by the safer routes. No number is returned in its place.

    Examples
    --------
    >>> import fastsb
    >>> example = fastsb.examples.two_d()
    >>> try:
    ...     status = fastsb.interval(example.problem, [1, 2], example.h, method="ssb").status
    ... except fastsb.SolverError:
    ...     status = "failed"
    >>> print(status)
    ok
    """


class PoorFitWarning(UserWarning):
    """No x that the constraints allow fits the data.

    Examples
    --------
    >>> import fastsb, warnings
    >>> problem = fastsb.Problem([[1]], noise=fastsb.Gaussian(sigma=1), constraints="nonnegative")
    >>> with warnings.catch_warnings(action="ignore", category=fastsb.PoorFitWarning):
    ...     print(fastsb.interval(problem, y=[-8], h=[1], method="osb").status)
    poor_fit
    """


class CheckpointWarning(UserWarning):
    """Some trials are run again, since a checkpoint was damaged or a peak of the hunt has moved.

    Examples
    --------
    >>> import fastsb, pathlib, warnings
    >>> example, path = fastsb.examples.two_d(), pathlib.Path("study.txt")
    >>> given = dict(x=example.x, h=example.h, methods="osb", trials=9, checkpoint=path)
    >>> study = fastsb.coverage(example.problem, **given)
    >>> size = path.write_bytes(path.read_bytes()[:-20])  # as if the disk had been full
    >>> with warnings.catch_warnings(action="ignore", category=fastsb.CheckpointWarning):
    ...     fastsb.coverage(example.problem, **given).to_dict() == study.to_dict()
    True
    """


class UnboundedWarning(UserWarning):
    """Sign-perturbed sums have too few rows to bound their region.

    Examples
    --------
    >>> import fastsb, warnings
    >>> with warnings.catch_warnings(action="ignore", category=fastsb.UnboundedWarning):
    ...     print(fastsb.sps.region([[1], [1]], [4, 6], level=0.95, rng=0).status)
    unbounded
    """


class SamplingWarning(UserWarning):
    """A diagnostic says not to trust the posterior of a folded fit as it is.

    Examples
    --------
    To stop a batch job at such a fit:

    >>> import fastsb, warnings
    >>> with warnings.catch_warnings(action="error", category=fastsb.SamplingWarning):
    ...     pass  # fastsb.folding.fit(...) would now raise it
    """


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however deep inside the package this is called."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("fastsb."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of_poor_fit(
    statistic: str, s2: float, bins: int, assumed: Sequence[str] = (), *, is_local: bool = False
) -> None:
    doubt = f". It may be false that {', or that '.join(assumed)}" if assumed else ""
    doubt += ". Or the fits have missed the best optimum: give more starts" if is_local else ""
    warn(
        f"the data reject the model: the best fit has {statistic} {s2:.4g} for {bins} bins. "
        f"Check K, the noise, the constraints and any nuisance parameters{doubt}",
        PoorFitWarning,
    )


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of an optional library, say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'run pip install ".[{extra}]" in a clone of fastsb'
        raise ImportError(f"this needs {error.name}: {advice}") from error
