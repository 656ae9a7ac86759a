"""adaOSB: the llr test, calibrated on the truths that the data leave plausible."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ..calibration import uniform
from ..calibration.candidates import Effort
from ..calibration.quantile import MAX_LEVEL, End, check_reach
from ..calibration.search import SIDES, STARTS, Search, planned_draws, run_search
from ..calibration.splitting import RARE
from ..common import Floats, Streams, as_choice, as_count, as_probability, spans
from ..common.distributions import chi2_quantile
from ..common.monte_carlo import check_draws
from ..likelihoods import BergerBoosSet, Model, Observation
from ..sampling import SAMPLERS, draw_points
from .base import Method, Outcome, check_eta, default_eta, ends_at

# The uniform recipe simulates at each point up to this many unknowns, and regresses beyond.
_SMALL = 5
_SIMULATED_POINTS = 1_000
_REGRESSION_POINTS = 21_000
_MAX_UNIFORM_LEVEL = 0.9999


@dataclass(frozen=True)
class AdaOSB(Method):
    """The adaOSB method (Stanley, Batlle, Patil, Kuusela and Owhadi, 2024), with its options.

    `method="adaosb"` is the same as `method=AdaOSB()`.

    Parameters
    ----------
    eta : float
        The chance that the set B of plausible truths misses the real one. It is paid for out of
        `1 - level`. None stands for a 32nd of that.
    calibration : {"search", "uniform"}
        "search" looks for the largest quantile of the llr in B. "uniform" is the published recipe,
        which looks only at uniform points and can undercover badly.
    sliced : bool
        Whether each value of h'x has its own critical value, or all share the largest.
    sampler : {"auto", "vgs", "hit-and-run", "vaidya"}
        How the uniform recipe draws its points. "auto" is "vgs" where that is efficient, and else
        "vaidya". The search samples its starts only if a sampler is named.
    samples : int
        The number of the search's starts, or of points in each sample of the uniform recipe.
        None stands for 10 starts, or for 21,000 points, or 1,000 with direct Monte Carlo.
    draws : int
        The fresh Monte Carlo draws behind each critical value. None stands for 2,000 or more, as
        the level needs. The search takes fewer where stratified ones are as precise. Above a level
        of about 0.98 they are weighted, and it takes at least 2,000 to 11,000. For the uniform
        recipe, giving them selects direct Monte Carlo.
    regressor : scikit-learn estimator
        A quantile regressor, which selects regression in the uniform recipe. A clone is fitted,
        with its quantile set as the level requires.

    Raises
    ------
    ValueError
        For a bad option, or a `regressor` together with the search or with `draws`.

    Examples
    --------
    More starts and more draws, as a check of a result:

    >>> import fastsb
    >>> example = fastsb.examples.three_d()
    >>> careful = fastsb.AdaOSB(samples=30, draws=50_000)
    >>> result = fastsb.interval(example.problem, [0, 0, 1], example.h, method=careful, rng=0)
    >>> bool(result.critical_error.max() < 0.05)
    True
    """

    always_recorded = ("calibration", "sliced", "sampler")

    _: KW_ONLY
    eta: float | None = None
    calibration: str = "search"
    sliced: bool = True
    sampler: str = "auto"
    samples: int | None = None
    draws: int | None = None
    regressor: Any = None

    def __post_init__(self) -> None:
        options = vars(self)
        options["calibration"] = as_choice("calibration", self.calibration, ("search", "uniform"))
        options["sampler"] = as_choice("sampler", self.sampler, SAMPLERS)
        for name, convert in (("eta", as_probability), ("samples", as_count), ("draws", as_count)):
            if options[name] is not None:
                options[name] = convert(name, options[name])
        if not isinstance(self.sliced, bool | np.bool_):
            raise ValueError(f"sliced must be True or False, not {self.sliced!r}")
        if self.regressor is not None:
            if self.calibration != "uniform" or self.draws is not None:
                raise ValueError(
                    'regressor needs calibration="uniform", and takes the place of draws'
                )
            uniform.quantile_parameters(self.regressor)

    @property
    def name(self) -> str:
        name = "adaosb-uniform" if self.calibration == "uniform" else "adaosb"
        return name if self.sliced else f"{name}-global"

    def simulates(self, model: Model) -> bool:
        return not model.is_classical

    def check(self, model: Model, level: float) -> None:
        super().check(model, level)
        check_eta(self.eta_at(level), level)
        if not model.is_classical:
            tail, is_uniform = 1 - level - self.eta_at(level), self.calibration == "uniform"
            check_reach(level, tail, _MAX_UNIFORM_LEVEL if is_uniform else MAX_LEVEL)
            if self.draws is not None and (is_uniform or tail >= RARE):
                check_draws(self.draws, level + self.eta_at(level))

    def solve(self, observation: Observation, H: Floats, level: float, streams: Streams) -> Outcome:
        eta = self.eta_at(level)
        region = observation.berger_boos(eta)
        if observation.model.is_classical:
            critical = chi2_quantile(1, 1 - level)
            return Outcome(ends_at(observation, H, critical), region.poor_fit, 0.0)
        if self.calibration == "search":
            ends = self._search(region, H, 1 - level - eta, streams)
        else:
            ends = self._uniform(region, H, level, streams)
        return Outcome(ends, region.poor_fit, eta)

    def eta_at(self, level: float) -> float:
        return default_eta(level) if self.eta is None else self.eta

    def _search(
        self, region: BergerBoosSet, H: Floats, tail: float, streams: Streams
    ) -> list[list[End]]:
        observation = region.observation
        model, pool = observation.model, observation.pool
        starts, effort = self.samples or STARTS, Effort.default(model, tail, self.draws)
        if self.sampler == "auto":
            directions = region.random_directions(starts, streams["starts"])
        else:
            points = draw_points(region, starts, self.sampler, streams["starts"])
            directions = region.directions_to(points)

        def search(task: tuple[Floats, str]) -> End:
            h, part = task

            def job(one: Search) -> End:
                return one.end(SIDES[part]) if part in SIDES else one.maximum()

            # Every functional has the same streams, so a batch agrees with separate calls.
            return run_search(job, region, h, tail, effort, directions, streams[part])

        parts = [*SIDES] if self.sliced else [*SIDES, "all of B"]
        pool.begin("searching", len(H) * planned_draws(effort, tail, starts, self.sliced))
        found = pool.branch(search, product(H, parts))
        groups = [found[span] for span in spans(len(found), len(parts))]
        if self.sliced:
            return groups
        return [_global_ends(observation, h, group) for h, group in zip(H, groups, strict=True)]

    def uniform_quantiles(
        self, region: BergerBoosSet, H: Floats, level: float, streams: Streams, regress: bool
    ) -> tuple[Floats, Floats, int]:
        """Uniform points (M, p), the quantile and its error (2, M, k) there, and the draws."""
        observation, anchors = region.observation, region.anchors(H, level)
        tail = 1 - level - self.eta_at(level)

        def sample(name: str, size: int) -> Floats:
            return draw_points(region, size, self.sampler, streams[name], "vaidya", anchors)

        if regress:
            size = self.samples or max(_REGRESSION_POINTS, math.ceil(50 / tail))
            training, points = sample("training", size), sample("points", size)
            given = observation, training, points, H, 1 - tail, self.regressor, streams
            return points, uniform.predicted_quantiles(*given), size
        draws = self.draws or max(2000, math.ceil(50 / min(tail, 1 - tail)))
        points = sample("points", self.samples or _SIMULATED_POINTS)
        quantiles = uniform.simulated_quantiles(observation, points, H, 1 - tail, draws, streams)
        return points, quantiles, len(points) * draws

    def _uniform(
        self, region: BergerBoosSet, H: Floats, level: float, streams: Streams
    ) -> list[list[End]]:
        observation = region.observation
        is_small = observation.model.unknowns <= _SMALL
        regress = self.regressor is not None or not (self.draws or is_small)
        points, quantiles, spent = self.uniform_quantiles(region, H, level, streams, regress)
        invert = uniform.sliced_ends if self.sliced else uniform.global_ends
        tasks = zip(H, np.moveaxis(quantiles, -1, 0), strict=True)
        pairs = observation.pool.branch(lambda task: invert(region, points, *task), tasks)
        return [[replace(low, draws=spent), high] for low, high in pairs]


def _global_ends(observation: Observation, h: Floats, found: list[End]) -> list[End]:
    """The ends for the largest critical value found, so that they hold the sliced interval."""
    best = found[np.nanargmax([end.critical.value for end in found])]
    low, high = observation.endpoints(h[None], best.critical.value)[:, 0].tolist()
    draws = sum(end.draws for end in found)
    return [replace(best, value=low, draws=draws), replace(best, value=high, draws=0)]
