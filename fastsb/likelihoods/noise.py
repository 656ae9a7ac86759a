"""What a noise provides, as the user states it."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from ..common import Floats
from .base import Model, Statement


class Noise(ABC):
    """What the user states about the noise."""

    name: ClassVar[str]

    @abstractmethod
    def model(self, statement: Statement) -> Model: ...

    def describe(self) -> Any:
        """The noise as the user stated it, by which a checkpoint recognises it."""
        return self.name

    def whiten(self, rows: Floats) -> Floats:
        """Transform rows (..., n) of data so that additive noise is independent and of size one."""
        return rows

    def unwhiten(self, white: Floats) -> Floats:
        """The way back, for one data set."""
        return white

    @property
    def is_independent(self) -> bool:
        """Whether whitening only rescales each row."""
        return True

    def pull_whitener(self, bins: int) -> Floats | None:
        """What whitens a pull in each of the first bins, if their noise is correlated."""
        return None

    def mean_variance(self, rows: int) -> Floats:
        """That of each count's mean. Any other rows are Gaussian."""
        raise ValueError(
            f"a nonlinear fit needs Gaussian or Poisson noise, not {type(self).__name__}()"
        )

    def floors(self, statement: Statement) -> tuple[Floats, Floats] | None:
        """Rows over x, with the lower limits that this noise sets on them."""
        return None

    def absorbs(self, effect: Floats) -> bool:
        """Whether an effect (n,) of standard normal size can be added to this noise."""
        return False

    def with_nuisances(self, variance: Floats, effects: Floats, sigma: Floats) -> "Noise":
        """This noise, when the means have errors and measurements follow the bins.

        `variance` (n,) is that of independent errors. `effects` (n, j) are those of one standard
        deviation of each absorbed parameter. `sigma` (k,) is the noise of the further rows.
        """
        raise ValueError(f"{type(self).__name__}() noise cannot be combined with nuisances")
