"""P-values: for one value of a quantity, for a range of them, and for several at once."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ..common import Floats, Pool, Seed, Streams, as_count, check_size, read_only, run
from ..common.errors import warn_of_poor_fit
from ..common.validation import as_sample
from ..constraints.rows import assumed_shapes
from ..likelihoods import Likelihood, Observation
from ..methods import Method, Question, as_method, side_of
from ..methods.base import Significance, fits_poorly
from ..problem import Asked, Problem, Profile, Quantities, Slice, model_of, quantities_of
from ..solvers import DONE
from .pvalue_results import ConfidenceCurve, HypothesisTest

Value = TypeVar("Value")

# A test has no level of its own, so the fit is judged as for an interval at this one.
_LEVEL_OF_FIT = 0.95
_LEVEL_OF_RANGE = 0.995
_TIED = 1e-3  # local optima whose deviances differ by less are all best fits
_MOST_VALUES = 10_000


@dataclass(frozen=True)
class Tester:
    """What the tests of one data set share."""

    model: Likelihood
    y: Floats
    quantities: Quantities
    method: Method
    streams: Streams
    assumptions: tuple[str, ...]

    @classmethod
    def of(
        cls, problem: Problem, y: ArrayLike, h: Asked, method: str | Method, rng: Seed
    ) -> "Tester":
        chosen = as_method(method)
        chosen.check_test()
        model_of(problem).likelihood("a test")
        data, quantities = problem._data(y), quantities_of(problem, h)
        model = quantities.model_of(problem).likelihood("a test")
        chosen.check_model(model)
        check_size("the table of functionals", (len(quantities), len(quantities) + model.unknowns))
        model, assumptions = model.with_pins(len(quantities)), assumed_shapes(problem.constraints)
        return cls(model, data, quantities, chosen, Streams.of(rng), assumptions)

    def observe(self, pool: Pool) -> Observation:
        pool.expect("fitting", self.model.first_fit_cost)
        observation = self.model.observe(self.y, pool)
        _ = observation.fit  # which all threads then share
        return observation

    def test(
        self, observation: Observation, values: Floats, side: int
    ) -> tuple[float, Significance]:
        """The llr at the user's values, and its p-value."""
        slices = [self.quantities.slice_at(observation, values)]
        if side:
            (profile,) = self.quantities.profiles(observation)
            mu, side = (values / self.quantities.units).item(), profile.valid_side(side)
            slices = _slices_on_side(profile, slices[0]._replace(value=mu), side)
        tests = [
            (here.llr, self.method.test(observation, here, side, self.streams))
            for here in slices
            if here.llr < math.inf
        ]
        return max(tests, key=lambda one: one[1].pvalue, default=(math.inf, Significance(0.0)))

    def for_each(
        self, observation: Observation, task: Callable[[Observation, Floats], Value], items: Floats
    ) -> list[Value]:
        """Tasks side by side. Only they are counted, for none knows how many toys it will take."""
        pool, own = observation.pool, copy.copy(observation)
        own.pool = Pool(1, pool.stop)

        def counted(item: Floats) -> Value:
            value = task(own, item)
            pool.advance(1)
            return value

        return pool.branch(counted, items)

    def shared_fields(self, observation: Observation, alternative: str) -> dict[str, Any]:
        return {
            "alternative": alternative.lower(),
            "method": self.method.name,
            "s2": observation.s2,
            "fit": read_only(self.model.to_x(observation.fit.x)),
            "poor_fit": bool(fits_poorly(observation, _LEVEL_OF_FIT)),
            "seed": self.streams.seed,
            "assumptions": self.assumptions,
            "evaluations": self.model.evaluations,
            "doubts": tuple(observation.doubts()),
        }

    def warn_of(self, result: Any) -> None:
        if result.poor_fit:
            model = self.model
            warn_of_poor_fit(
                model.statistic,
                result.s2,
                model.bins,
                self.assumptions,
                is_local=not model.is_linear,
            )


def _slices_on_side(profile: Profile, here: Slice, side: int) -> list[Slice]:
    """Those that a one-sided test must reject: this one, and that of a better optimum beyond it."""
    observation, (row, target) = profile.observation, profile.equation(here.value)
    if here.llr == math.inf:  # counts can rule out a value that a limit still holds
        low, high = profile.limits()
        if not low <= here.value <= high:
            return []

    def beyond(llr: float) -> list[Floats]:
        return [z for z in observation.optima_within(llr) if side * (row @ z - target) > 0]

    if beyond(_TIED):
        return [Slice(here.value, 0.0, DONE, observation.fit, here.h)]
    values = [*filter(math.isfinite, map(profile.value, beyond(here.llr)))]
    return [here, *map(profile.at, values[:1])]


def hypothesis_test(
    problem: Problem,
    y: ArrayLike,
    h: Asked,
    mu: ArrayLike,
    *,
    alternative: str = "two-sided",
    method: str | Method = "adaosb",
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> HypothesisTest:
    """Test the hypothesis `h'x = mu`, for one functional or for k at once.

    The p-value is the least `1 - level` at which the method's interval, or its limit, or its joint
    region, leaves mu out.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    y : array_like, shape (n,)
        The data.
    h : array_like, shape (p,) or (k, p), or Ratio, or Functional
        The functional. With k of them this is one joint test, as of a theory's spectrum.
    mu : float or array_like, shape (k,)
        The value of each functional under the hypothesis, or one for all.
    alternative : {"two-sided", "less", "greater"}
        Which departure of the true h'x from mu counts against the hypothesis. A search for a signal
        is "greater" at `mu=0`. A joint test is two-sided.
    method : str or method object
        "adaosb" or an `AdaOSB`; "ssb", which is proved and far weaker; or "osb", which takes the
        llr for a chi-square, and can give too small a p-value.
    rng : int, Generator or SeedSequence
        The source of the random numbers. With None a seed is drawn, and the result records it.
    workers : int
        The number of threads. None stands for all cores. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    HypothesisTest
        The p-value with its error, the significance, and the evidence for them.

    Raises
    ------
    ValueError
        For bad input, or for values that contradict each other where the rows of h are dependent.
    SolverError
        If a solve does not converge.

    Warns
    -----
    PoorFitWarning
        If the data reject the model itself.

    Examples
    --------
    Twelve events on a background of three:

    >>> import fastsb
    >>> noise = fastsb.Poisson()
    >>> problem = fastsb.Problem([[1]], noise=noise, constraints="nonnegative", background=3)
    >>> test = fastsb.hypothesis_test(problem, [12], [1], 0, alternative="greater", rng=0)
    >>> round(test.significance)
    4
    """
    tester, side = Tester.of(problem, y, h, method, rng), side_of(alternative)
    quantities = tester.quantities
    if not quantities.is_batch and np.size(mu) > 1:
        raise ValueError(
            "mu must be one number for one functional: "
            "for many, use confidence_curve, or `fastsb curve`"
        )
    values = quantities.as_values("mu", mu, 0, 1)
    if side and len(values) > 1:
        raise ValueError(
            f'a joint test has no sides, so alternative must be "two-sided", not {alternative!r}'
        )

    def job(pool: Pool) -> HypothesisTest:
        observation = tester.observe(pool)
        pool.begin("searching", 0)
        llr, found = tester.test(observation, values, side)
        truth = np.full(tester.model.unknowns, np.nan) if found.truth is None else found.truth
        return HypothesisTest(
            pvalue=found.pvalue,
            pvalue_error=found.error,
            is_upper_bound=found.is_bound,
            significance=-float(ndtri(found.pvalue)),
            llr=llr,
            worst_x=read_only(tester.model.to_x(truth)),
            mu=read_only(values) if quantities.is_batch else float(values[0]),
            draws=found.draws,
            **tester.shared_fields(observation, alternative),
        )

    tester.warn_of(result := run(job, workers, progress))
    return result


def confidence_curve(
    problem: Problem,
    y: ArrayLike,
    h: Asked,
    mu: ArrayLike | None = None,
    *,
    points: int = 25,
    alternative: str = "two-sided",
    method: str | Method = "adaosb",
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> ConfidenceCurve:
    """The p-value of `h'x = mu` over a range of mu. Each interval is where it exceeds `1 - level`.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    y : array_like, shape (n,)
        The data.
    h : array_like, shape (p,), or Ratio, or Functional
        The functional.
    mu : array_like, shape (N,)
        The values to test. None stands for evenly spaced ones across the interval at level 0.995.
    points : int
        How many those are.
    alternative : {"two-sided", "less", "greater"}
        As for `hypothesis_test`.
    method : str or method object
        "adaosb", "osb", "ssb" or an `AdaOSB`.
    rng : int, Generator or SeedSequence
        The source of the random numbers. Each p-value is the one that `hypothesis_test` gives with
        this seed.
    workers : int
        The number of threads. None stands for all cores. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    ConfidenceCurve
        The p-values with their errors. `fastsb.plot.confidence_curve` draws it.

    Raises
    ------
    ValueError
        For bad input; or if mu is None, and that interval is empty or has an infinite end.
    SolverError
        If a solve does not converge.

    Warns
    -----
    PoorFitWarning
        If the data reject the model itself.

    Examples
    --------
    >>> import fastsb
    >>> problem = fastsb.Problem([[1]], noise=fastsb.Gaussian(sigma=1), constraints=None)
    >>> fastsb.confidence_curve(problem, [10], [1], mu=[8, 9, 10]).pvalue.round(3)
    array([0.046, 0.317, 1.   ])
    """
    tester, side = Tester.of(problem, y, h, method, rng), side_of(alternative)
    if len(tester.quantities) > 1:
        raise ValueError("a curve is for one functional: for two at once, use region")
    given = None if mu is None else as_sample("mu", np.atleast_1d(mu))
    points = as_count("points", points, 2) if given is None else len(given)
    if points > _MOST_VALUES:
        raise ValueError(f"a curve has at most {_MOST_VALUES:,} points, not {points:,}")

    def job(pool: Pool) -> ConfidenceCurve:
        observation = tester.observe(pool)
        values = np.linspace(*_range(tester, observation), points) if given is None else given
        pool.begin("testing", points)
        tests = tester.for_each(observation, partial(tester.test, side=side), values[:, None])
        llr, found = zip(*tests, strict=True)
        return ConfidenceCurve(
            mu=read_only(values),
            pvalue=read_only(np.array([one.pvalue for one in found])),
            pvalue_error=read_only(np.array([one.error for one in found])),
            is_upper_bound=read_only(np.array([one.is_bound for one in found])),
            llr=read_only(np.array(llr)),
            draws=sum(one.draws for one in found),
            **tester.shared_fields(observation, alternative),
        )

    tester.warn_of(result := run(job, workers, progress))
    return result


def _range(tester: Tester, observation: Observation) -> tuple[float, float]:
    question = Question(tester.quantities, _LEVEL_OF_RANGE)
    tester.method.check(tester.model, question)
    outcome = tester.method.answer(observation, question, tester.streams)
    (low,), (high,), _ = outcome.intervals(question)
    if not math.isfinite(high - low):
        raise ValueError(
            f"the interval at level {_LEVEL_OF_RANGE} runs from {low:.5g} to {high:.5g}, so the "
            "curve has no range of its own: give the values as mu"
        )
    return low, high
