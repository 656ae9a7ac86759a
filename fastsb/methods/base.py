"""What every method provides."""

import inspect
import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from ..calibration.quantile import NOT_NEEDED, End
from ..common import Floats, Pool, Streams, as_choice
from ..common.distributions import chi2_quantile
from ..common.monte_carlo import Quantile
from ..common.status import Status
from ..likelihoods import Model, Observation
from ..problem import Path, Profile, Quantities, Slice

ETA_SHARE = 1 / 32
# The end that each alternative leaves to the data, and zero for both.
ALTERNATIVES = {"two-sided": 0, "less": 1, "greater": -1}
_BISECTIONS = 24


class Question(NamedTuple):
    """Intervals, or with a `side` upper (1) or lower (-1) limits."""

    quantities: Quantities
    level: float
    side: int = 0

    @property
    def alternative(self) -> str:
        return next(name for name, side in ALTERNATIVES.items() if side == self.side)


class Significance(NamedTuple):
    """A p-value, and the evidence for it."""

    pvalue: float
    error: float = 0.0
    truth: Floats | None = None  # where it was found
    draws: int = 0
    is_bound: bool = False  # it is smaller than can be resolved


class Outcome(NamedTuple):
    """The two ends for each functional. NaN ends mean that no point is accepted."""

    ends: list[list[End]]
    poor_fit: bool = False
    eta: float | None = None
    message: str | None = None  # why an end is infinite, where the user can change that

    def intervals(self, question: Question) -> tuple[list[float], list[float], list[Status]]:
        """The lower ends, the upper ends and the statuses, in the user's units."""
        scaled = zip(self.ends, question.quantities.units.tolist(), strict=True)
        # Sorted, because rounding may cross the ends of a single point.
        pairs = [sorted(float(end.value) * unit + 0.0 for end in pair) for pair, unit in scaled]
        low, high = map(list, zip(*pairs, strict=True))
        return low, high, [self._status(low, high, question.side) for low, high in pairs]

    def _status(self, low: float, high: float, side: int) -> Status:
        if math.isnan(low):
            return Status.EMPTY
        if self.poor_fit:  # ahead of `unbounded`, which the ends show anyway
            return Status.POOR_FIT
        is_open = (side <= 0 and math.isinf(low)) or (side >= 0 and math.isinf(high))
        return Status.UNBOUNDED if is_open else Status.OK


class Method(ABC):
    """A way from one data set to intervals."""

    is_simultaneous: ClassVar[bool] = False  # whether its intervals all cover at once
    uses_truth: ClassVar[bool] = False  # whether it serves only in a study, as a yardstick
    is_users: ClassVar[bool] = False  # whether it is a user's function, which can do anything
    # Options that a checkpoint records even at their default, as stored ones have them. Any other
    # counts only where it is changed, so that a new option leaves stored checkpoints valid.
    always_recorded: ClassVar[tuple[str, ...]] = ()

    @property
    @abstractmethod
    def name(self) -> str:
        """How results refer to the method."""

    def settings(self) -> dict[str, object]:
        """The options by which a checkpoint knows the method."""
        return {
            name: getattr(self, name)
            for name, option in inspect.signature(type(self)).parameters.items()
            if name in self.always_recorded or not _is_same(getattr(self, name), option.default)
        }

    def check(self, model: Model, question: Question) -> None:
        """Refuse, before any work is done, a problem or a question that the method cannot serve."""
        model.likelihood(f"method {self.name!r}")
        self.check_model(model)

    def check_model(self, model: Model) -> None:  # noqa: B027
        """The part of that which holds for tests too."""

    def check_test(self) -> None:
        """The same for `test`, `accepts` and `reach`."""
        raise ValueError(
            f'method {self.name!r} gives intervals and limits, but no test: use "adaosb", or '
            '"ssb" for a proof'
        )

    def simulates(self, model: Model) -> bool:
        """Whether an interval takes random draws, and so far longer than a fit."""
        return False

    def cold_fits(self, functionals: int) -> float:
        """About what the intervals cost before any draws, in first fits, for a progress bar."""
        return 1 + 0.2 * functionals

    def at_truth(
        self, model: Model, z: Floats, question: Question, streams: Streams, pool: Pool
    ) -> "Method":
        """The method as a study of the truth z runs it."""
        return self

    @abstractmethod
    def solve(self, observation: Any, question: Question, streams: Streams) -> Outcome:
        """The intervals, for the data of a model that `check` has accepted.

        Of a limit only its own end counts. That of an interval at the same level is always valid.
        """

    def solve_next(
        self, observation: Any, question: Question, streams: Streams, lower: Outcome
    ) -> Outcome:
        """The same, given the outcome at a lower level."""
        return self.solve(observation, question, streams)

    def answer(
        self, observation: Any, question: Question, streams: Streams, lower: Outcome | None = None
    ) -> Outcome:
        """The intervals, or limits. They hold those at a `lower` level."""
        if lower is None:
            outcome = self.solve(observation, question, streams)
        else:
            outcome = self.solve_next(observation, question, streams, lower)
            outcome = outcome._replace(ends=list(map(_hull, outcome.ends, lower.ends)))
        if not question.side:
            return outcome
        ends, other = [list(pair) for pair in outcome.ends], int(question.side < 0)
        for pair, profile in zip(ends, question.quantities.profiles(observation), strict=True):
            if not math.isnan(pair[1 - other].value):
                pair[other] = End(profile.limits()[other], NOT_NEEDED, draws=pair[other].draws)
        return outcome._replace(ends=ends)

    def test(
        self, observation: Observation, here: Slice, side: int, streams: Streams
    ) -> Significance:
        """The least `1 - level` at which the method rejects a slice whose llr is finite."""
        raise NotImplementedError

    def accepts(
        self, observation: Observation, here: Slice, level: float, streams: Streams
    ) -> bool:
        """Whether its two-sided test accepts such a slice."""
        return self.test(observation, here, 0, streams).pvalue > 1 - level

    def reach(self, path: Path, level: float, streams: Streams) -> float:
        """The last value that it accepts along a path, from zero on. NaN if not even that."""

        def accepts(value: float) -> bool:
            here = path.at(value)
            return here.llr < math.inf and self.accepts(path.observation, here, level, streams)

        if not accepts(inside := 0.0):
            return math.nan
        outside = next((2.0**i for i in range(_BISECTIONS) if not accepts(2.0**i)), math.inf)
        for _ in range(_BISECTIONS):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if accepts(middle) else (inside, middle)
        return outside


def _hull(ends: list[End], inner: list[End]) -> list[End]:
    """The outer of two ends on each side, with the draws of the first."""
    return [
        replace(other, draws=end.draws)
        if math.isnan(end.value) or sign * other.value > sign * end.value
        else end
        for sign, end, other in zip((-1, 1), ends, inner, strict=True)
    ]


def _is_same(value: Any, default: Any) -> bool:
    return type(value) is type(default) and value == default


def default_eta(level: float) -> float:
    """The chance that adaOSB's set B misses the truth, unless the user sets another."""
    return (1 - level) * ETA_SHARE


def fits_poorly(observation: Observation, level: float) -> bool:
    """Whether the data reject the model. All methods judge as the default does, and so agree."""
    return observation.fits_poorly(default_eta(level))


def check_eta(eta: float, level: float) -> None:
    if eta >= 1 - level:
        raise ValueError(f"eta = {eta:g} must be below 1 - level = {1 - level:g}")


def side_of(alternative: str, *levels: float) -> int:
    side = ALTERNATIVES[as_choice("alternative", alternative, ALTERNATIVES)]
    if side and min(levels, default=1.0) <= 0.5:
        raise ValueError(f"a limit needs a level above 0.5, not {min(levels):g}")
    return side


def check_linear(name: str, model: Model, question: Question | None = None) -> None:
    if not model.is_linear:
        raise ValueError(
            f"method {name!r} needs a linear model and a linear h, so it cannot serve a Forward or "
            'a Functional: use "adaosb", "ssb" or "osb"'
        )
    if question and not question.quantities.are_weighted_sums:
        raise ValueError(
            f'method {name!r} cannot serve a Ratio: use "adaosb", or "ssb" for a proof'
        )


def wilks_quantile(level: float, side: int) -> float:
    """That of the llr without inequalities."""
    return chi2_quantile(1, (1 - level) * (2 if side else 1))


def wilks_ends(observation: Observation, question: Question) -> list[list[End]]:
    """The ends at that quantile."""
    quantities, level, side = question
    if not side:
        critical = wilks_quantile(level, side)
        return exact_ends(quantities.endpoints(observation, critical), critical)
    return [
        ends_of(one, wilks_quantile(level, one.valid_side(side)))
        for one in quantities.profiles(observation)
    ]


def ends_of(profile: Profile, critical: float) -> list[End]:
    """Both ends at a critical value that is known exactly."""
    llr = critical + profile.observation.model.tie
    return [End(profile.end(sign, llr).value, Quantile(critical, 0.0)) for sign in (-1, 1)]


def exact_ends(values: Floats, critical: float) -> list[list[End]]:
    """Ends (2, k) that owe nothing to Monte Carlo."""
    return [[End(value, Quantile(critical, 0.0)) for value in pair] for pair in values.T.tolist()]
