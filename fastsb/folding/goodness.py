"""Whether a folded spectrum fits, where it does not, and how rival models compare."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.arrays import Floats, read_only
from ..common.parallel import Pool, run, spans
from ..common.reporting import Report, Table, format_ends
from ..common.streams import Seed, Streams
from ..common.validation import as_count
from ..gof import SmoothTest, smooth_test
from ..gof.calibration import format_pvalue
from .likelihood import Likelihood, poisson_deviance
from .model import Evaluator
from .results import FoldedFit

_TOYS = 499
_TOYS_PER_TASK = 10
_EXCEEDANCES = 20


@dataclass(frozen=True, eq=False, repr=False)
class Goodness(Report):
    """Three views of one fit.

    Attributes
    ----------
    deviance, pvalue, toys
        The best fit's deviance, and its p-value from so many refitted toys.
    predictive_pvalue
        The share of posterior draws whose replicated counts fit worse than the data. It is
        conservative.
    smooth
        The smooth test of the counts over the detected bins, with refitting; None without counts.
    excess, deficit
        The detected bins where that test finds more counts, and fewer, than the fit expects.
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


def _check_fit(name: str, result: Any) -> None:
    if not isinstance(result, FoldedFit):
        raise ValueError(f"{name} must be a result of folding.fit, not {type(result).__name__}")


def _deviance_pvalue(
    result: FoldedFit, toys: int, streams: Streams, pool: Pool
) -> tuple[float, int]:
    model, (best,) = result._model, result._model.thetas([list(result.estimate.values())])
    errors = np.divide(
        1, np.sqrt(model.precision), out=np.zeros(len(best)), where=model.precision > 0
    )

    def refitted(span: slice) -> Floats:
        generator, evaluator = streams[span.start].generator(), Evaluator(model)
        data = (
            (generator.poisson(result.expected).astype(float), generator.normal(best, errors))
            for _ in range(toys)[span]
        )
        return np.array([Likelihood(evaluator, *one, pool).maximise(best).deviance for one in data])

    # Besag and Clifford's (1991) p-value, which stops once it is clearly large.
    exceeds = np.zeros(0, dtype=bool)
    for span in spans(toys, _TOYS_PER_TASK):
        exceeds = np.append(exceeds, refitted(span) >= result.deviance - 1e-6)
        if exceeds.sum() >= _EXCEEDANCES:
            used = int(np.flatnonzero(exceeds)[_EXCEEDANCES - 1]) + 1
            return _EXCEEDANCES / used, used
    return (1 + int(exceeds.sum())) / (toys + 1), toys


def goodness_of_fit(
    result: FoldedFit, *, toys: int = _TOYS, max_order: int = 6, rng: Seed = None
) -> Goodness:
    """Test a fit by simulation, since sparse bins spoil the chi-square law of its deviance."""
    _check_fit("result", result)
    model, toys, streams = result._model, as_count("toys", toys), Streams.of(rng)
    pvalue, used = run(lambda pool: _deviance_pvalue(result, toys, streams[0], pool), workers=1)
    means = result.predictions()[1]
    replicated = streams[1].generator().poisson(means).astype(float)
    predictive = np.mean(
        poisson_deviance(replicated, means) >= poisson_deviance(model.counts, means)
    )

    smooth, sides = None, np.zeros(len(model.counts))
    if model.counts.any() and np.count_nonzero(result.expected) > 1:
        evaluator, (best,) = (
            Evaluator(model),
            result._model.thetas([list(result.estimate.values())]),
        )
        smooth = smooth_test(
            model.counts,
            lambda *theta: evaluator.means(np.array(theta))[0],
            fit_counts=lambda counts: (
                Likelihood(evaluator, counts, model.measured, Pool(1)).maximise(best).theta
            ),
            max_order=max_order,
            draws=toys,
            rng=streams[2].generator(),
        )
        assert smooth.steps is not None
        middles = (smooth.steps[1:] + smooth.steps[:-1]) / 2
        departure = smooth.density(middles) - 1
        sides = np.sign(departure) * (np.abs(departure) > smooth.bands(middles)[1] - 1)
        sides[result.expected + model.counts < 1] = 0  # too empty to speak of
    excess, deficit = (read_only(np.flatnonzero(sides == sign)) for sign in (1, -1))
    return Goodness(
        result.deviance, pvalue, used, float(predictive), smooth, excess, deficit, streams.seed
    )


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Report):
    """Rival models side by side: their `fits`, the `pvalues` of their deviances, and `aic`."""

    fits: dict[str, FoldedFit]
    pvalues: dict[str, float]
    toys: dict[str, int]
    aic: dict[str, float]
    seed: int

    def _parts(self) -> list[str | Table]:
        def interval(fit: FoldedFit, name: str) -> str:
            if name not in fit.estimate:
                return "-"
            return f"{fit.estimate[name]:.4g} [{', '.join(format_ends(*fit.intervals[name]))}]"

        fits = self.fits.values()
        names = dict.fromkeys(name for fit in fits for name in fit.estimate)
        body = [[name, *(interval(fit, name) for fit in fits)] for name in names]
        body += [
            ["level", *(f"{fit.level:g}" for fit in fits)],
            ["deviance", *(f"{fit.deviance:.5g}" for fit in fits)],
            ["its p-value", *map(format_pvalue, self.pvalues.values(), self.toys.values())],
            ["AIC", *(f"{value:.5g}" for value in self.aic.values())],
        ]
        return [Table(body, ["", *self.fits])]


def compare(fits: Mapping[str, FoldedFit], *, toys: int = _TOYS, rng: Seed = None) -> Comparison:
    """Report rival spectra or responses, fitted to the same counts, beside each other."""
    if not isinstance(fits, Mapping) or not fits:
        raise ValueError("fits must be a dict from each model's name to its fit")
    toys = as_count("toys", toys)
    streams = Streams.of(rng)
    named = {str(k): v for k, v in fits.items()}
    for name, result in named.items():
        _check_fit(f"fits[{name!r}]", result)
        if not np.array_equal(result.counts, next(iter(named.values())).counts):
            raise ValueError(f"fits[{name!r}] is a fit to other counts than the first")

    def job(pool: Pool) -> list[tuple[float, int]]:
        return [_deviance_pvalue(result, toys, streams[0], pool) for result in named.values()]

    pvalues, used = (
        dict(zip(named, column, strict=True)) for column in zip(*run(job, 1), strict=True)
    )
    aic = {name: result.deviance + 2 * len(result.estimate) for name, result in named.items()}
    return Comparison(named, pvalues, used, aic, streams.seed)
