"""The smooth test of one variable."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import Floats, read_only
from ..common.distributions import draw_from
from ..common.parallel import Pool, run, spans
from ..common.reporting import Report, Table
from ..common.streams import Seed, Streams
from ..common.validation import as_choice, as_count, as_floats, as_probability
from . import laws
from .bands import tube
from .calibration import (
    CALIBRATIONS,
    DRAWS,
    Reference,
    format_pvalue,
    limit_is_safe,
    penalty_of,
    selected_deviance,
    significance,
)
from .corrected import SmoothModel, corrected_cells
from .scores import as_order, discrete_scores, fourth_moment, legendre_scores, legendre_sums

_POINTS_PER_TASK = 1 << 17
_EARLY_LOOK, _CLEARLY_LARGE = 199, 0.2


def as_unit_points(name: str, value: ArrayLike) -> Floats:
    u = as_floats(name, value, *range(4))
    if np.any((u < 0) | (u > 1)):
        raise ValueError(f"{name} must lie from 0 to 1: pass the model's cdf at your points")
    return u


class _Estimate(NamedTuple):
    """The coefficients of one sample; for a discrete law, with its cells and their scores."""

    theta: Floats
    size: int
    cells: laws.Cells | None = None
    scores: Any = None


@dataclass(frozen=True, eq=False, repr=False)
class SmoothTest(Report):
    """The outcome of a smooth test.

    Attributes
    ----------
    theta, selected
        The coefficients of orders 1 to M, and which of them are kept.
    deviance
        `size` times the sum of the kept coefficients' squares.
    pvalue
        Valid after the selection and any fit.
    calibration, draws, seed
        "chi2" or "simulation", and the number and the seed of any simulated samples.
    level, band_constant
        Those of `bands`.
    parameters
        What `fit` gave, or nothing.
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
    _estimate: _Estimate = field(repr=False)

    @property
    def sigma(self) -> float:
        """The p-value as a one-sided significance."""
        return significance(self.pvalue)

    @property
    def steps(self) -> Floats | None:
        """For a discrete law or bins, the values of u between which each one lies."""
        cells = self._estimate.cells
        return None if cells is None else np.append(0.0, np.cumsum(cells.masses)).clip(0, 1)

    def density(self, u: ArrayLike) -> Floats:
        """The estimated ratio of the true density to the model's, where the model's cdf is u."""
        return 1 + self._scores(u) @ self.theta[self.selected]

    def bands(self, u: ArrayLike) -> tuple[Floats, Floats]:
        """Limits within which a true model's whole `density` stays, with probability `level`."""
        reach = self.band_constant * np.linalg.norm(self._scores(u), axis=-1) / math.sqrt(self.size)
        return 1 - reach, 1 + reach

    @cached_property
    def model(self) -> Any:
        """The corrected distribution, which can serve as `dist`. For bins, expected counts."""
        theta, (_, _, cells, scores) = self.theta * self.selected, self._estimate
        if cells is None:
            return SmoothModel(self.dist, theta)
        return corrected_cells(cells, 1 + scores @ theta)

    def _scores(self, u: ArrayLike) -> Floats:
        u, steps = as_unit_points("u", u), self.steps
        if steps is None:
            return legendre_scores(u, len(self.theta))[..., 1:][..., self.selected]
        return self._estimate.scores[np.searchsorted(steps[1:-1], u)][..., self.selected]

    def _parts(self) -> list[str | Table]:
        how = f"{self.draws:,} simulations, seed {self.seed}" if self.draws else "chi-square limit"
        caption = f"smooth test of {self.size:,} points: deviance {self.deviance:.6g}"
        parts: list[str | Table] = [f"{caption}, {format_pvalue(self.pvalue, self.draws)} ({how})"]
        if self.parameters:
            parts.append(f"fitted parameters: {', '.join(f'{one:.6g}' for one in self.parameters)}")
        body = [
            [
                str(j),
                f"{theta: .6f}",
                f"{theta * math.sqrt(self.size): .2f}",
                "yes" if kept else "no",
            ]
            for j, (theta, kept) in enumerate(zip(self.theta, self.selected, strict=True), 1)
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

    Parameters
    ----------
    sample
        The points; or the counts in bins, if there are `edges` or `dist` lists expected counts.
    dist
        One of SciPy's distributions, continuous or discrete, or any object with `cdf`.
    max_order
        The number of score functions to try. K points or bins allow at most K - 1.
    select
        "aic" or "bic" keeps the terms that stand out, and None keeps all.
    fit
        A function from a sample to parameters, such as `scipy.stats.norm.fit`. The model is then
        `dist(*parameters)`, and each simulated sample is fitted again.
    fit_counts
        The same for counts in bins, which it receives in place of points.
    calibration
        "chi2", "simulation", or "auto", which simulates where the chi-square limit is unsafe.
    level
        That of the bands.
    """
    x, order = laws.as_sample("sample", sample), as_order("max_order", max_order)
    calibration = as_choice("calibration", calibration, CALIBRATIONS)
    draws = as_count("draws", draws)
    level, streams = as_probability("level", level), Streams.of(rng)
    edges = None if edges is None else as_floats("edges", edges, 1, infinite=True)
    name, estimator = ("fit", fit) if fit_counts is None else ("fit_counts", fit_counts)
    if estimator is not None and not (callable(estimator) and callable(dist)):
        raise ValueError(f"with {name}, a function, dist must be a family such as stats.norm")
    if estimator is not None and calibration == "chi2":
        raise ValueError('the chi-square limit does not allow for a fit: use "simulation"')

    def model_for(points: Floats) -> tuple[Any, tuple[float, ...]]:
        if estimator is None:
            return dist, ()
        fitted = as_floats(f"the result of {name}", np.ravel(estimator(points)), 1).tolist()
        try:
            return dist(*fitted), tuple(fitted)
        except TypeError as error:
            raise ValueError(f"dist must take the result of {name} by position: {error}") from error

    law, parameters = model_for(x)
    binned = edges is not None or isinstance(law, np.ndarray | list | tuple)
    if (fit if binned else fit_counts) is not None:
        raise ValueError(
            "fit takes points, and fit_counts the counts in bins: this is the other kind"
        )

    def estimate(
        points: Floats, model: Any, generator: np.random.Generator, pool: Pool
    ) -> _Estimate:
        cells = (
            laws.binned_cells(model, points, edges)
            if binned
            else laws.discrete_cells(model, points)
        )
        if cells is None:
            return _continuous(laws.to_uniform("sample", model, points, generator), order, pool)
        scores, size = discrete_scores(cells.masses, order), int(cells.counts.sum())
        return _Estimate(cells.counts @ scores / size, size, cells, scores)

    def job(pool: Pool) -> tuple[_Estimate, float, Reference]:
        found = estimate(x, law, streams[0].generator(), pool)
        if not len(found.theta):
            raise ValueError("the model allows only one value or bin, so there is nothing to test")
        penalty = penalty_of(select, found.size)
        if estimator is None:
            if calibration == "chi2" or (calibration == "auto" and _is_safe(found)):
                return found, penalty, Reference(len(found.theta))
            terms = _simulate(found, draws, streams[1], pool)
            return found, penalty, Reference(len(found.theta), selected_deviance(terms, penalty))

        def refitted(generator: np.random.Generator) -> Floats:
            if binned and found.cells:
                points = generator.multinomial(found.size, found.cells.masses).astype(float)
            else:
                points = draw_from(law, found.size, generator)
            theta = estimate(points, model_for(points)[0], generator, pool).theta
            return selected_deviance(theta * math.sqrt(found.size), penalty)

        observed = float(selected_deviance(found.theta * math.sqrt(found.size), penalty))
        deviances = _bootstrap(refitted, observed, draws, level, streams[1], pool)
        return found, penalty, Reference(len(found.theta), deviances)

    found, penalty, reference = run(job, workers, progress)
    terms, constant = found.theta * math.sqrt(found.size), reference.radius(level)
    if select is None and reference.simulated is None and found.cells is None:
        constant = min(constant, tube(order, level).constant)
    deviance = float(selected_deviance(terms, penalty))
    return SmoothTest(
        theta=read_only(found.theta),
        selected=read_only(terms**2 > penalty),
        deviance=deviance,
        pvalue=reference.pvalue(deviance),
        size=found.size,
        calibration=reference.name,
        draws=0 if reference.simulated is None else len(reference.simulated),
        seed=streams.seed,
        level=level,
        band_constant=constant,
        parameters=parameters,
        dist=law,
        _estimate=found,
    )


def _bootstrap(
    refitted: Callable[[np.random.Generator], Floats],
    observed: float,
    draws: int,
    level: float,
    streams: Streams,
    pool: Pool,
) -> Floats:
    """Deviances of refitted samples. Fits are slow, so a clearly large p-value ends it early."""
    deviances, early = np.empty(draws), max(_EARLY_LOOK, math.ceil(10 / (1 - level)) - 1)
    pool.begin("refitting", draws)
    for i in range(draws):  # in one thread, since the user's functions may need that
        pool.check()
        try:
            deviances[i] = refitted(streams[i].generator())
        except ValueError as error:
            raise ValueError(
                f"the fit failed on a simulated sample, not on yours: {error}"
            ) from error
        pool.advance(1)
        if i + 1 == early and np.mean(deviances[:early] >= observed) > _CLEARLY_LARGE:
            return deviances[:early]
    return deviances


def _continuous(u: Floats, order: int, pool: Pool) -> _Estimate:
    u = np.require(u, float, ["C", "W"])
    parts = pool.map(
        lambda span: legendre_sums(u[None, span], order), spans(len(u), _POINTS_PER_TASK)
    )
    return _Estimate(np.sum(parts, axis=0)[0] / len(u), len(u))


def _is_safe(found: _Estimate) -> bool:
    dof = len(found.theta)
    if found.cells is None:
        return limit_is_safe(found.size, dof, fourth_moment(dof) - 2 * dof - 1)
    moment = found.cells.masses @ np.sum(found.scores**2, axis=1) ** 2
    return limit_is_safe(found.size, dof, moment, lattice=True)


def _simulate(found: _Estimate, draws: int, streams: Streams, pool: Pool) -> Floats:
    """`sqrt(n) theta` (draws, M) under the model."""
    n, order, cells = found.size, len(found.theta), found.cells

    def task(span: slice) -> Floats:
        generator, count = streams[span.start].generator(), span.stop - span.start
        if cells is not None:
            return generator.multinomial(n, cells.masses, count) @ found.scores
        return legendre_sums(generator.random((count, n)), order)

    batch = max(_POINTS_PER_TASK // (n if cells is None else len(cells.masses)), 1)
    return np.concatenate(pool.map(task, spans(draws, batch))) / math.sqrt(n)
