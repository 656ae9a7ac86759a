"""The smooth test of one variable."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ..common import Floats, Pool, Report, Seed, Streams, Table, monte_carlo, read_only, run
from ..common.validation import as_choice, as_count, as_floats, as_probability, as_sample
from .bands import tube
from .calibration import CALIBRATIONS, DRAWS, Reference, format_pvalue, penalty_of
from .coefficients import Coefficients
from .corrected import SmoothModel, corrected_cells
from .hypothesis import Hypothesis
from .scores import as_order, as_unit_points, legendre_scores

# Refitting stops early only after so many samples, with so many beyond the bands' quantile.
_LEAST_REFITS, _LEAST_IN_TAIL = 199, 10


@dataclass(frozen=True, eq=False, repr=False)
class SmoothTest(Report):
    """The outcome of a smooth test.

    Attributes
    ----------
    theta : ndarray, shape (M,)
        The coefficients of the polynomials of degree 1 to M. A true model makes each about zero,
        with a standard deviation of `1 / sqrt(size)`, or less after a fit.
    selected : ndarray of bool, shape (M,)
        Which of them are kept.
    deviance : float
        The test statistic: `size` times the sum of the kept coefficients' squares.
    pvalue : float
        Its p-value, which allows for the selection and for any fit.
    size : int
        The number of points.
    calibration : str
        Where the p-value comes from: "chi2" or "simulation".
    draws : int
        The number of simulated samples behind it, or zero.
    seed : int
        Passed as `rng`, it repeats the run.
    level : float
        The probability with which `bands` hold a true model's estimate.
    band_constant : float
        Their half width, in standard deviations of the estimate.
    parameters : tuple of float
        What `fit` or `fit_counts` gave, or nothing.
    dist : object
        The distribution that was tested, with any fitted parameters.

    Examples
    --------
    A peak at 1.5 stands out of the bands, and the corrected model has more events there:

    >>> import numpy as np
    >>> from scipy import stats
    >>> from fastsb import gof
    >>> rng = np.random.default_rng(0)
    >>> sample = np.append(rng.exponential(1, 2000), rng.normal(1.5, 0.2, 200))
    >>> test = gof.smooth_test(sample, stats.expon(), max_order=8)
    >>> u = stats.expon.cdf(1.5)
    >>> bool(test.density(u) > test.bands(u)[1])
    True
    >>> bool(test.model.pdf(1.5) > stats.expon.pdf(1.5))
    True
    """

    theta: Floats
    selected: Any
    deviance: float
    pvalue: float
    size: int
    calibration: str
    draws: int
    seed: int
    level: float
    band_constant: float
    parameters: tuple[float, ...]
    dist: Any = field(repr=False)
    _coefficients: Coefficients = field(repr=False)

    @property
    def sigma(self) -> float:
        """The p-value as a one-sided significance."""
        return -float(ndtri(self.pvalue))

    @property
    def steps(self) -> Floats | None:
        """For a discrete law or bins, the values of u between which each one lies."""
        cells = self._coefficients.cells
        return None if cells is None else np.append(0.0, np.cumsum(cells.masses)).clip(0, 1)

    def density(self, u: ArrayLike) -> Floats:
        """The comparison density: the estimated ratio of the true density to the model's.

        Parameters
        ----------
        u : array_like
            Values of the model's cdf, from 0 to 1.

        Returns
        -------
        ndarray
            The ratio, in the shape of `u`. It is 1 where the model is right.
        """
        return 1 + self._scores(u) @ self.theta[self.selected]

    def bands(self, u: ArrayLike) -> tuple[Floats, Floats]:
        """Limits within which a true model's whole `density` stays, with probability `level`.

        Parameters
        ----------
        u : array_like
            Values of the model's cdf, from 0 to 1.

        Returns
        -------
        low, high : ndarray
            The limits. They lie about 1, and are not confidence limits on the true ratio.
        """
        errors = np.linalg.norm(self._scores(u), axis=-1) / math.sqrt(self.size)
        return 1 - self.band_constant * errors, 1 + self.band_constant * errors

    @cached_property
    def model(self) -> Any:
        """The corrected distribution, which can serve as `dist`. For bins, expected counts."""
        theta, (_, _, cells, scores) = np.where(self.selected, self.theta, 0.0), self._coefficients
        if cells is None:
            return SmoothModel(self.dist, theta)
        return corrected_cells(cells, 1 + scores @ theta)

    def _scores(self, u: ArrayLike) -> Floats:
        u, steps = as_unit_points("u", u), self.steps
        if steps is None:
            return legendre_scores(u, len(self.theta))[..., 1:][..., self.selected]
        return self._coefficients.scores[np.searchsorted(steps[1:-1], u)][..., self.selected]

    def _parts(self) -> list[str | Table]:
        how = f"{self.draws:,} simulations, seed {self.seed}" if self.draws else "chi-square limit"
        caption = f"smooth test of {self.size:,} points: deviance {self.deviance:.6g}"
        parts: list[str | Table] = [f"{caption}, {format_pvalue(self.pvalue, self.draws)} ({how})"]
        if self.parameters:
            parts.append(f"fitted parameters: {', '.join(f'{one:.6g}' for one in self.parameters)}")
        rows = zip(self.theta, self._coefficients.terms, self.selected, strict=True)
        body = [
            [str(j), f"{theta: .6f}", f"{z: .2f}", "yes" if kept else "no"]
            for j, (theta, z, kept) in enumerate(rows, 1)
        ]
        parts.append(Table(body, ["order", "theta", "z", "kept"]))
        return [*parts, *self._departures()]

    def _departures(self) -> list[str]:
        u = np.linspace(0, 1, 1001)
        density, (low, high) = self.density(u), self.bands(u)
        lines = []
        for word, outside in (("more", density > high), ("fewer", density < low)):
            turns = np.flatnonzero(np.diff(outside, prepend=False, append=False)).reshape(-1, 2)
            if ranges := ", ".join(f"{u[a]:.3g} to {u[b - 1]:.3g}" for a, b in turns):
                lines.append(f"{word} points than the model expects where its cdf is {ranges}")
        return lines


def smooth_test(
    sample: ArrayLike,
    dist: Any,
    *,
    max_order: int,
    select: str | None = "aic",
    edges: ArrayLike | None = None,
    fit: Callable[[Floats], Any] | None = None,
    fit_counts: Callable[[Floats], Any] | None = None,
    calibration: str = "auto",
    draws: int = DRAWS,
    level: float = 0.95,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> SmoothTest:
    """Test whether a sample comes from `dist`, and estimate how it departs from it.

    If the model is true, its cdf turns the points into uniform numbers. The test expands their
    density in orthonormal polynomials, and asks whether any coefficient differs from zero (Algeri,
    2020).

    Parameters
    ----------
    sample : array_like, shape (n,)
        The points; or the counts in n bins, if there are `edges` or `dist` lists expected counts.
    dist : distribution, callable or array_like
        One of SciPy's distributions, continuous or discrete, or any object with `cdf`; or the bins'
        expected counts, whose total does not matter. With a fit, a function from the parameters to
        any of these, such as `scipy.stats.norm`.
    max_order : int
        The highest degree of the polynomials. A higher one sees finer features, and has less power
        for broad ones. K bins or discrete values allow at most K - 1.
    select : {"aic", "bic"} or None
        Which terms count. "aic" keeps those with `n theta^2 > 2`, "bic" those above `log(n)`, and
        None keeps all. The p-value allows for this choice.
    edges : array_like, shape (n + 1,), or None
        The edges of the bins, if `sample` holds counts. The outer ones may be infinite.
    fit : callable or None
        A function from a sample to parameters, such as `scipy.stats.norm.fit`. The model is then
        `dist(*parameters)`, and each simulated sample is fitted again.
    fit_counts : callable or None
        The same for counts in bins, which it receives in place of points.
    calibration : {"auto", "chi2", "simulation"}
        Where p-values come from. "auto" takes the chi-square limit if the sample is large enough
        for it, and otherwise simulates. A fit always needs a simulation.
    draws : int
        The number of simulated samples. A simulated p-value is at least `1 / (draws + 1)`. With a
        fit, the simulation stops early once the p-value is clearly large.
    level : float
        The probability with which the bands hold a true model's estimate.
    rng : int, Generator, SeedSequence or None
        The source of randomness. The result's `seed` repeats the run.
    workers : int or None
        The number of threads, or None for all the cores. It never changes the answer.
    progress : bool or None
        Whether to show a progress bar. None shows one for long runs in a terminal.

    Returns
    -------
    SmoothTest
        The p-value, the estimated departure with its bands, and the corrected model.

    Raises
    ------
    ValueError
        For bad input, or a point that the model cannot give. The message names it.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> from fastsb import gof
    >>> sample = np.random.default_rng(0).gamma(1.5, size=1000)
    >>> gof.smooth_test(sample, stats.gamma(1.5), max_order=4, rng=0).pvalue > 0.05
    True
    >>> gof.smooth_test(sample, stats.expon(scale=1.5), max_order=4, rng=0).pvalue < 0.001
    True

    Counts in bins are compared with their expected numbers:

    >>> gof.smooth_test([10, 20, 30, 60], [30, 30, 30, 30], max_order=3, draws=99, rng=0).pvalue
    0.01
    """
    x, order = as_sample("sample", sample), as_order("max_order", max_order)
    calibration = as_choice("calibration", calibration, CALIBRATIONS)
    draws = as_count("draws", draws)
    level, streams = as_probability("level", level), Streams.of(rng)
    edges = None if edges is None else as_floats("edges", edges, 1, infinite=True)
    hypothesis = Hypothesis(dist, edges, order, fit, fit_counts)
    if hypothesis.estimator is not None and calibration == "chi2":
        raise ValueError('the chi-square limit does not allow for a fit: use "simulation"')
    law, parameters = hypothesis.fitted_to(x)

    def job(pool: Pool) -> tuple[Coefficients, float, Reference]:
        found = hypothesis.coefficients(x, law, streams["jumps"].generator(), pool)
        if not len(found.theta):
            raise ValueError("the model allows only one value or bin, so there is nothing to test")
        penalty, simulated = penalty_of(select, found.size), None
        if hypothesis.estimator is not None:
            toy = partial(hypothesis.refitted_deviance, law, found, penalty, pool)
            simulated = _bootstrap(toy, found.deviance(penalty), draws, level, streams, pool)
        elif calibration == "simulation" or (calibration == "auto" and not found.limit_is_safe()):
            simulated = found.simulate(penalty, draws, streams["toys"], pool)
        return found, penalty, Reference(len(found.theta), simulated)

    found, penalty, reference = run(job, workers, progress)
    deviance, constant = found.deviance(penalty), reference.radius(level)
    if select is None and reference.simulated is None and found.cells is None:
        constant = min(constant, tube(order, level).constant)
    return SmoothTest(
        theta=read_only(found.theta),
        selected=read_only(found.terms**2 > penalty),
        deviance=deviance,
        pvalue=reference.pvalue(deviance),
        size=found.size,
        calibration=reference.name,
        draws=reference.draws,
        seed=streams.seed,
        level=level,
        band_constant=constant,
        parameters=parameters,
        dist=law,
        _coefficients=found,
    )


def _bootstrap(
    toy: Callable[[np.random.Generator], float],
    observed: float,
    draws: int,
    level: float,
    streams: Streams,
    pool: Pool,
) -> Floats:
    """Deviances of refitted samples, in one thread, since the user's functions may need that."""
    least = max(_LEAST_REFITS, math.ceil(_LEAST_IN_TAIL / (1 - level)) - 1)
    pool.begin("refitting", draws)
    try:
        return monte_carlo.simulate_until_clear(toy, observed, draws, streams["toys"], pool, least)
    except ValueError as error:
        raise ValueError(f"the fit failed on a simulated sample, not on yours: {error}") from error
