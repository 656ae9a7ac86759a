"""Whether a folded spectrum fits, and where it does not."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common import Floats, Pool, Report, Seed, Streams, Table, monte_carlo, read_only, run
from ..common.validation import as_count
from ..gof import SmoothTest, smooth_test
from ..gof.calibration import format_pvalue
from .evaluator import Evaluator
from .likelihood import Likelihood, poisson_deviance
from .results import FoldedFit

TOYS = 499


@dataclass(frozen=True, eq=False, repr=False)
class Goodness(Report):
    """Three views of whether a folded spectrum fits.

    Attributes
    ----------
    deviance : float
        That of the best fit.
    pvalue : float
        Its p-value among refitted toys.
    toys : int
        The number of toys behind that p-value.
    predictive_pvalue : float
        The share of posterior draws whose replicated counts fit no better than the data. It is
        conservative.
    smooth : SmoothTest or None
        The smooth test of the counts over the detected bins, with refitting. It is None if there
        are no counts, or only one bin can have any.
    excess, deficit : ndarray of int
        The detected bins where that test finds more counts, and fewer, than the fit expects.
    seed : int
        Passed as `rng`, it repeats the run.

    Examples
    --------
    The third bin has 150 counts too many for a power law:

    >>> import numpy as np
    >>> from fastsb import folding
    >>> edges, K = [1, 2, 4, 8, 16], np.eye(4)  # a perfect detector
    >>> options = {"bounds": {"flux": (0, 5000), "index": (0, 5)}, "method": "osb", "rng": 0}
    >>> result = folding.fit([800, 400, 350, 100], K, edges, folding.PowerLaw(), **options)
    >>> goodness = folding.goodness_of_fit(result, toys=19, rng=0)
    >>> 2 in goodness.excess, 1 in goodness.deficit
    (True, True)
    """

    deviance: float
    pvalue: float
    toys: int
    predictive_pvalue: float
    smooth: SmoothTest | None
    excess: Any
    deficit: Any
    seed: int

    def _parts(self) -> list[str | Table]:
        body = [
            [f"deviance, {self.deviance:.5g}", format_pvalue(self.pvalue, self.toys)],
            ["posterior predictive", f"p = {self.predictive_pvalue:.3f}"],
        ]
        if self.smooth is not None:
            body.append(["smooth test", format_pvalue(self.smooth.pvalue, self.smooth.draws)])
        notes = [
            f"{word} counts than expected in detected bins {_runs(bins)}"
            for word, bins in (("more", self.excess), ("fewer", self.deficit))
            if len(bins)
        ]
        return [Table(body, [f"goodness of fit, seed {self.seed}", ""]), *notes]


def _runs(bins: Any) -> str:
    runs = np.split(bins, np.flatnonzero(np.diff(bins) > 1) + 1)
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def check_fit(name: str, result: Any) -> None:
    if not isinstance(result, FoldedFit):
        raise ValueError(f"{name} must be a result of folding.fit, not {type(result).__name__}")


def _best_theta(result: FoldedFit) -> Floats:
    return result._model.thetas([list(result.estimate.values())])[0]


def deviance_pvalue(
    result: FoldedFit, toys: int, streams: Streams, progress: bool | None
) -> tuple[float, int]:
    """The p-value among refitted toys of the counts and the calibrations, and their number."""
    model, best = result._model, _best_theta(result)
    likelihood = Likelihood(model, best[None])

    def job(pool: Pool) -> Floats:
        pool.begin("refitting", toys)

        def toy(generator: np.random.Generator) -> float:
            counts = generator.poisson(result.expected).astype(float)
            parameters = model.parameters.redrawn(best, generator)
            return likelihood.refit(counts, parameters, pool).deviance

        return monte_carlo.simulate_until_clear(toy, result.deviance, toys, streams["toys"], pool)

    deviances = run(job, 1, progress)
    return monte_carlo.pvalue(deviances, result.deviance), len(deviances)


def _predictive_pvalue(result: FoldedFit, generator: np.random.Generator) -> float:
    means = result.predictions()[1]
    replicated = poisson_deviance(generator.poisson(means).astype(float), means)
    return float(np.mean(monte_carlo.reaches(replicated, poisson_deviance(result.counts, means))))


def _smooth_test(
    result: FoldedFit, max_order: int, toys: int, rng: Seed, progress: bool | None
) -> SmoothTest:
    model, best, pool = result._model, _best_theta(result), Pool(1)
    evaluator, likelihood = Evaluator(model), Likelihood(model, best[None])

    def refit(counts: Floats) -> Floats:
        return likelihood.refit(counts, model.parameters, pool).theta

    def means(*theta: float) -> Floats:
        return evaluator.each(np.array([theta]))[1][0]

    counts = model.counts
    return smooth_test(
        counts, means, fit_counts=refit, max_order=max_order, draws=toys, rng=rng, progress=progress
    )


def _departures(smooth: SmoothTest) -> Floats:
    """For each bin, 1 above the bands, -1 below them, and 0 within."""
    assert smooth.steps is not None
    middles = (smooth.steps[1:] + smooth.steps[:-1]) / 2
    density, (low, high) = smooth.density(middles), smooth.bands(middles)
    return np.select([density > high, density < low], [1.0, -1.0])


def goodness_of_fit(
    result: FoldedFit,
    *,
    toys: int = TOYS,
    max_order: int = 6,
    rng: Seed = None,
    progress: bool | None = None,
) -> Goodness:
    """Test a fit by simulation, since sparse bins spoil the chi-square law of its deviance.

    Parameters
    ----------
    result : FoldedFit
        What `fit` returned.
    toys : int
        The most toys to refit. The least possible p-value is `1 / (toys + 1)`. A run stops sooner
        once its p-value is clearly large, in a way that keeps it valid (Besag and Clifford, 1991).
    max_order : int
        The highest degree of the polynomials with which the smooth test locates a misfit.
    rng : int, Generator, SeedSequence or None
        The source of randomness. The result's `seed` repeats the run.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    Goodness
        Three p-values, and the bins where the fit fails.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.
    SolverError
        If the fit of a toy does not converge.

    Examples
    --------
    No toy fits as badly as these counts, so the p-value is the least that 19 toys can give:

    >>> import numpy as np
    >>> from fastsb import folding
    >>> edges, K = [1, 2, 4, 8, 16], np.eye(4)  # a perfect detector
    >>> options = {"bounds": {"flux": (0, 5000), "index": (0, 5)}, "method": "osb", "rng": 0}
    >>> result = folding.fit([800, 400, 350, 100], K, edges, folding.PowerLaw(), **options)
    >>> folding.goodness_of_fit(result, toys=19, rng=0).pvalue
    0.05
    """
    check_fit("result", result)
    counts, toys, streams = result.counts, as_count("toys", toys), Streams.of(rng)
    pvalue, used = deviance_pvalue(result, toys, streams, progress)
    predictive = _predictive_pvalue(result, streams["replicas"].generator())
    smooth, sides = None, np.zeros(len(counts))
    if counts.any() and np.count_nonzero(result.expected) > 1:
        smooth = _smooth_test(result, max_order, toys, streams["smooth"].generator(), progress)
        sides = _departures(smooth)
        sides[result.expected + counts < 1] = 0  # too empty to speak of
    excess, deficit = (read_only(np.flatnonzero(sides == sign)) for sign in (1, -1))
    deviance = result.deviance
    return Goodness(deviance, pvalue, used, predictive, smooth, excess, deficit, streams.seed)
