"""What every method provides."""

import inspect
import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from ..calibration.quantile import End
from ..common import Floats, Pool, Streams
from ..common.monte_carlo import Quantile
from ..common.status import Status
from ..likelihoods import Model, Observation

_ETA_SHARE = 1 / 32


class Outcome(NamedTuple):
    """The two ends for each functional. NaN ends mean that no point is accepted."""

    ends: list[list[End]]
    poor_fit: bool = False
    eta: float | None = None
    message: str | None = None  # why an end is infinite, where the user can change that

    def intervals(self, units: Floats) -> tuple[list[float], list[float], list[Status]]:
        """The lower ends, the upper ends and the statuses, in the user's units."""
        scaled = zip(self.ends, units.tolist(), strict=True)
        # Sorted, because rounding may cross the ends of a single point.
        pairs = [sorted(float(end.value) * unit + 0.0 for end in pair) for pair, unit in scaled]
        low, high = map(list, zip(*pairs, strict=True))
        return low, high, [self._status(*pair) for pair in pairs]

    def _status(self, low: float, high: float) -> Status:
        if math.isnan(low):
            return Status.EMPTY
        if self.poor_fit:  # ahead of `unbounded`, which the ends show anyway
            return Status.POOR_FIT
        return Status.OK if math.isfinite(low) and math.isfinite(high) else Status.UNBOUNDED


class Method(ABC):
    """A way from one data set to intervals."""

    is_simultaneous: ClassVar[bool] = False  # whether its intervals all cover at once
    uses_truth: ClassVar[bool] = False  # whether it serves only in a study, as a yardstick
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

    def check(self, model: Model, level: float) -> None:
        """Refuse, before any work is done, a problem or a level that the method cannot serve."""
        model.likelihood(f"method {self.name!r}")

    def simulates(self, model: Model) -> bool:
        """Whether an interval takes random draws, and so far longer than a fit."""
        return False

    def cold_fits(self, functionals: int) -> float:
        """About what the intervals cost before any draws, in first fits, for a progress bar."""
        return 1 + 0.2 * functionals

    def at_truth(
        self, model: Model, z: Floats, H: Floats, level: float, streams: Streams, pool: Pool
    ) -> "Method":
        """The method as a study of the truth z runs it."""
        return self

    @abstractmethod
    def solve(self, observation: Any, H: Floats, level: float, streams: Streams) -> Outcome:
        """The intervals for the rows of H, for the data of a model that `check` has accepted."""


def _is_same(value: Any, default: Any) -> bool:
    return type(value) is type(default) and value == default


def default_eta(level: float) -> float:
    """The chance that adaOSB's set B misses the truth, unless the user sets another."""
    return (1 - level) * _ETA_SHARE


def fits_poorly(observation: Observation, level: float) -> bool:
    """Whether the data reject the model. All methods judge as the default does, and so agree."""
    return observation.fits_poorly(default_eta(level))


def check_eta(eta: float, level: float) -> None:
    if eta >= 1 - level:
        raise ValueError(f"eta = {eta:g} must be below 1 - level = {1 - level:g}")


def ends_at(observation: Observation, H: Floats, critical: float) -> list[list[End]]:
    """The ends where the llr reaches a critical value that is known exactly."""
    return exact_ends(observation.endpoints(H, critical), critical)


def exact_ends(values: Floats, critical: float) -> list[list[End]]:
    """Ends (2, k) that owe nothing to Monte Carlo."""
    return [[End(value, Quantile(critical, 0.0)) for value in pair] for pair in values.T.tolist()]
