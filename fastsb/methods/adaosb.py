"""adaOSB: the llr test, calibrated on the truths that the data leave plausible."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ..calibration import uniform
from ..calibration.candidates import Candidate, Effort
from ..calibration.pvalues import REACH, is_accepted, largest_chance
from ..calibration.quantile import MAX_LEVEL, NOT_NEEDED, End, check_reach
from ..calibration.race import STARTS, Setting
from ..calibration.search import SIDES, Search, largest_quantile, planned_draws
from ..calibration.splitting import RARE
from ..common import Floats, Streams, as_choice, as_count, as_probability, spans
from ..common.monte_carlo import check_draws
from ..likelihoods import BergerBoosSet, Model, Observation
from ..problem import Path, Profile, Slice
from ..sampling import SAMPLERS, draw_points
from .base import (
    ETA_SHARE,
    Method,
    Outcome,
    Question,
    Significance,
    check_eta,
    check_linear,
    default_eta,
    ends_of,
    wilks_ends,
)
from .strict_bounds import OSB

# The uniform recipe simulates at each point up to this many unknowns, and regresses beyond.
_SMALL = 5
_SIMULATED_POINTS = 1_000
_REGRESSION_POINTS = 21_000
_MAX_UNIFORM_LEVEL = 0.9999
_LEAST_PVALUE = 1e-8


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

    def check(self, model: Model, question: Question) -> None:
        super().check(model, question)
        if self.calibration == "uniform":
            check_linear(self.name, model, question)
        self.check_level(model, question.level)

    def check_model(self, model: Model) -> None:
        if self.sampler != "auto" and not model.is_linear:
            raise ValueError("sampling the set B needs a linear model and a linear h")
        if self.calibration == "uniform":
            check_linear(self.name, model)

    def check_level(self, model: Model, level: float) -> None:
        self.check_model(model)
        check_eta(self.eta_at(level), level)
        if not model.is_classical:
            tail, is_uniform = 1 - level - self.eta_at(level), self.calibration == "uniform"
            check_reach(level, tail, _MAX_UNIFORM_LEVEL if is_uniform else MAX_LEVEL)
            if self.draws is not None and (is_uniform or tail >= RARE):
                check_draws(self.draws, level + self.eta_at(level))

    def check_test(self) -> None:
        if self.calibration == "uniform" or not self.sliced:
            super().check_test()

    def solve(self, observation: Observation, question: Question, streams: Streams) -> Outcome:
        return self.solve_next(observation, question, streams, Outcome([]))

    def solve_next(
        self, observation: Observation, question: Question, streams: Streams, lower: Outcome
    ) -> Outcome:
        eta = self.eta_at(question.level)
        region = observation.berger_boos(eta)
        if observation.model.is_classical:
            return Outcome(wilks_ends(observation, question), region.poor_fit, 0.0)
        if self.calibration == "search":
            ends = self._search(region, question, streams, lower.ends)
        else:
            ends = self._uniform(region, question.quantities.rows, question.level, streams)
        return Outcome(ends, region.poor_fit, eta)

    def test(
        self, observation: Observation, here: Slice, side: int, streams: Streams
    ) -> Significance:
        model = observation.model
        if model.is_classical or here.increase <= model.tie:
            return OSB().test(observation, here, side, streams)
        # The p-value is `1 - level`, which is the tail and eta together.
        factor, eta = (1 / (1 - ETA_SHARE), 0.0) if self.eta is None else (1.0, self.eta)
        least = _LEAST_PVALUE / factor
        bound = Significance(_LEAST_PVALUE + eta, math.nan, is_bound=True)
        if here.increase > model.largest_quantile(least):
            return bound

        def setting_at(tail: float, inherited: Sequence[Candidate]) -> Setting:
            # This B holds that of any p-value which the search serves for.
            region = observation.berger_boos(eta or ETA_SHARE * factor * REACH * tail)
            setting = self._setting(region, tail, side, streams)
            observation.pool.extend(planned_draws(setting.effort, tail, STARTS, True) // 3)
            return setting._replace(inherited=inherited)

        (chance, error), truth, _, draws, _ = largest_chance(here, setting_at, least, self.draws)
        if chance < least:
            return bound._replace(truth=truth, draws=draws)
        return Significance(min(factor * chance + eta, 1.0), factor * error, truth, draws)

    def accepts(
        self, observation: Observation, here: Slice, level: float, streams: Streams
    ) -> bool:
        model, eta = observation.model, self.eta_at(level)
        if model.is_classical or here.increase <= model.tie:
            return OSB().accepts(observation, here, level, streams)
        if here.increase > model.largest_quantile(tail := 1 - level - eta):
            return False
        setting = self._setting(observation.berger_boos(eta), tail, 0, streams)
        return setting.run(partial(is_accepted, here))

    def reach(self, path: Path, level: float, streams: Streams) -> float:
        if path.observation.model.is_classical:
            return OSB().reach(path, level, streams)
        eta = self.eta_at(level)
        setting = self._setting(path.observation.berger_boos(eta), 1 - level - eta, 0, streams)
        return setting.run(lambda race: Search(path, race).end(1)).value

    def eta_at(self, level: float) -> float:
        return default_eta(level) if self.eta is None else self.eta

    def _setting(self, region: BergerBoosSet, tail: float, side: int, streams: Streams) -> Setting:
        starts = self.samples or STARTS
        if self.sampler == "auto":
            directions = region.random_directions(starts, streams["starts"])
        else:
            points = draw_points(region, starts, self.sampler, streams["starts"])
            directions = region.directions_to(points)
        effort = Effort.default(region.observation.model, tail, self.draws)
        return Setting(region, tail, side, effort, directions, streams)

    def _search(
        self, region: BergerBoosSet, question: Question, streams: Streams, lower: list[list[End]]
    ) -> list[list[End]]:
        (quantities, level, side), pool = question, region.observation.pool
        tail, profiles = 1 - level - self.eta_at(level), quantities.profiles(region.observation)
        shared = self._setting(region, tail, side, streams)

        def search(task: tuple[int, str]) -> End:
            i, part = task
            # Every functional has the same streams, so a batch agrees with separate calls.
            setting = shared._replace(side=profiles[i].valid_side(side), streams=streams[part])
            if part not in SIDES:
                return setting.run(partial(largest_quantile, profiles[i]))
            if (sign := SIDES[part]) == -side:
                return End(sign * math.inf, NOT_NEEDED)
            setting = setting._replace(inherited=lower[i][sign > 0].leaders if lower else ())
            return setting.run(lambda race: Search(profiles[i], race).end(sign))

        parts = [*SIDES] if self.sliced else [*SIDES, "all of B"]
        planned = planned_draws(shared.effort, tail, len(shared.directions), self.sliced)
        pool.begin("searching", len(profiles) * planned // (2 if side and self.sliced else 1))
        found = pool.branch(search, product(range(len(profiles)), parts))
        groups = [found[span] for span in spans(len(found), len(parts))]
        return groups if self.sliced else list(map(_global_ends, profiles, groups))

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


def _global_ends(profile: Profile, found: list[End]) -> list[End]:
    """The ends for the largest critical value found, so that they hold the sliced interval."""
    best = found[np.nanargmax([end.critical.value for end in found])]
    low, high = (end.value for end in ends_of(profile, best.critical.value))
    draws = sum(end.draws for end in found)
    return [replace(best, value=low, draws=draws), replace(best, value=high, draws=0)]
