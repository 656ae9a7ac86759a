"""What every method provides."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from ..calibration.quantile import End, Quantile
from ..kernels.jit import Floats
from ..model.gaussian import Observation
from ..streams import Streams


class Outcome(NamedTuple):
    """The two ends for each functional. NaN ends mean that no point is accepted."""

    ends: list[list[End]]
    poor_fit: bool = False
    eta: float | None = None


class Method(ABC):
    """A way from one data set to intervals."""

    @property
    @abstractmethod
    def name(self) -> str:
        """How results refer to the method."""

    def check(self, level: float) -> None:  # noqa: B027
        """Refuse, before any work is done, a level that the method cannot serve."""

    @abstractmethod
    def solve(self, observation: Observation, H: Floats, level: float, streams: Streams) -> Outcome:
        """The intervals for the rows of H, in the solver's coordinates."""


def ends_at(observation: Observation, H: Floats, critical: float) -> list[list[End]]:
    """The ends where the llr reaches a critical value that is known exactly."""
    exact = Quantile(critical, 0.0)
    return [
        [End(value, exact) for value in pair]
        for pair in observation.endpoints(H, critical).T.tolist()
    ]
