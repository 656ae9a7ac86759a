"""What a noise model provides: its statistic, its simulation and its set B.

Methods and calibrations reach the noise only through these classes. Points z and functionals h are
in the solver's coordinates, and padded.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from ..common.arrays import Floats, binary_scale, pad
from ..common.parallel import Pool
from ..common.streams import Streams
from ..constraints.feasible import FeasibleSet
from ..kernels.active_set.tableau import System
from ..solvers.least_squares import Draws, Fit, Move, Solver
from ..solvers.polyhedron import Polyhedron


class Functionals(NamedTuple):
    """h'x is `unit` times `row @ z`."""

    rows: Floats  # (k, p)
    units: Floats  # (k,)


class Optimum(Protocol):
    """A best fit, with or without a fixed functional."""

    @property
    def x(self) -> Floats: ...

    def move(self, h: Floats, target: float) -> Move[Any]: ...


class Model(ABC):
    """A problem as the solver sees it."""

    statistic: ClassVar[str]  # what s2 is called
    # The llr counts as equal to a critical value this close, well above the solver's error.
    tie: ClassVar[float]
    # Whether the llr can take single values with positive probability, other than zero.
    is_discrete: ClassVar[bool] = False
    has_likelihood: ClassVar[bool] = True

    feasible: FeasibleSet
    bins: int
    unknowns: int
    K: Floats  # the rows that the solver fits
    system: System
    fits_per_task: int  # which take a few milliseconds, unless one fit takes longer

    @property
    def is_classical(self) -> bool:
        """Whether the llr is chi-square with one degree of freedom at every truth."""
        return False

    def solver(self, pool: Pool) -> Solver:
        """Least squares on the rows of K."""
        return Solver(self.system, len(self.K), pad(self.feasible.start), pool)

    def functionals(self, H: Floats) -> Functionals:
        rows = self.feasible.coordinates.rows(H)
        units = binary_scale(rows)
        units[units == 0] = 1.0
        return Functionals(self.usable(pad(rows / units[:, None])), units)

    def usable(self, rows: Floats) -> Floats:
        """Rows of about size one, less the far tails on which a pivot would overflow."""
        return np.where((np.abs(rows) < 1e-100) & (self.system.norms > 0), 0.0, rows)

    def to_x(self, z: Floats) -> Floats:
        return self.feasible.coordinates.to_x(z[..., : self.unknowns])

    def image(self, z: Floats) -> Floats:
        """K z, for points (..., p)."""
        return z @ self.system.columns

    def task_size(self, least_squares_per_fit: int = 1) -> int:
        rows = len(self.K) + 8
        work = (rows + len(self.system.rows)) * len(self.system.columns) * rows
        return 2 ** int(np.clip(np.log2(2e7 / (work * least_squares_per_fit)), 1, 11))

    def require_likelihood(self, user: str) -> None:
        if not self.has_likelihood:
            raise ValueError(
                f"{user} needs the law of the noise, which Symmetric() leaves unknown: for an "
                'interval use method="sps"'
            )

    def check_data(self, y: Floats) -> None:  # noqa: B027
        """Refuse data (..., n) that this noise cannot give."""

    @abstractmethod
    def observe(self, y: Floats, pool: Pool) -> "Observation": ...

    @abstractmethod
    def experiment(self, expected: Floats, rng: np.random.Generator, pool: Pool) -> "Observation":
        """Simulate one data set around the user's `K x + background`, and observe it."""

    @abstractmethod
    def noiseless(self, x: Floats, pool: Pool) -> "Observation":
        """The data that the user's x gives without noise."""

    @abstractmethod
    def llr(self, y: Floats, h: Floats, targets: Floats, pool: Pool) -> Floats:
        """The llr (N,) of the user's data sets (N, n), at one value of h'x or at one for each."""

    @abstractmethod
    def llr_at(self, truths: Floats, H: Floats, streams: Streams, pool: Pool) -> Floats:
        """One draw (N, k) of each functional's llr at each of N truths."""

    @abstractmethod
    def null(self, z: Floats, h: Floats, pool: Pool) -> "NullDistribution": ...

    @abstractmethod
    def largest_quantile(self, tail: float) -> float:
        """A proved bound on the llr's quantile at any truth."""


class NullDistribution(Protocol):
    """The law of the llr of h'x at one truth x."""

    @property
    def model(self) -> Model: ...

    def draw(self, size: int, streams: Streams) -> Draws:
        """The same streams give the same noise at every truth."""


class Observation(ABC):
    """One data set and its best fit."""

    model: Model
    pool: Pool

    @property
    def fit(self) -> Any:
        """An `Optimum`. Linear methods seldom ask, so it is found on first use."""
        # Before Python 3.12, `cached_property` locks other threads out.
        if "_fit" not in vars(self):
            vars(self)["_fit"] = self._best_fit()
        return vars(self)["_fit"]

    @abstractmethod
    def _best_fit(self) -> Optimum: ...

    @property
    @abstractmethod
    def s2(self) -> float:
        """The least chi-square, or deviance."""

    @abstractmethod
    def endpoints(self, H: Floats, rise: float) -> Floats:
        """The least and the greatest values (2, k) of each row where the llr is at most `rise`."""

    @abstractmethod
    def endpoint(self, h: Floats, sign: float, rise: float) -> Move[Any]:
        """One end of the same range, with the constrained fit there."""

    @abstractmethod
    def llr(self, h: Floats, targets: Floats) -> Floats:
        """The llr of these data at several values of one functional."""

    @abstractmethod
    def least_squares(self) -> Fit:
        """The best fit of the chi-square that is nearest to the statistic around its minimum."""

    @abstractmethod
    def simultaneous(self, H: Floats, level: float) -> tuple[Floats, float]:
        """Each row's range (2, k) over a confidence set for x, NaN if that is empty; its llr."""

    @abstractmethod
    def berger_boos(self, eta: float) -> "BergerBoosSet": ...

    def fits_poorly(self, eta: float) -> bool:
        """Whether the data reject the model, as a true model's do in about 2 eta at most."""
        return self.berger_boos(eta).poor_fit

    def drawn_around(self, signal: Floats) -> "Observation":
        """The same data, known to be simulated around this K z. That may save work, no more."""
        return self


class Outline(NamedTuple):
    """B: the points of `region` with `|misfit - image @ (z - point)|^2 <= radius`. Not padded."""

    region: Polyhedron
    point: Floats  # of B
    image: Floats
    misfit: Floats
    radius: float


class BergerBoosSet(ABC):
    """B: a confidence set for the truth. A heading is a direction in the space of K z."""

    observation: Observation
    poor_fit: bool

    @abstractmethod
    def place(self, fit: Any, heading: Floats, face: Floats | None) -> Floats:
        """The point of a constrained fit's slice of B that lies farthest along `heading`.

        B confines K z, so the point exists even where the slice is unbounded. It keeps the
        constraints that are active at `face`, if B allows. The fit stands for a slice that misses
        B, and for no heading.
        """

    @abstractmethod
    def nearest(self, fit: Any, target: Floats) -> Floats:
        """The point of the same slice whose `whitened` means lie nearest to `target`."""

    @abstractmethod
    def whitened(self, z: Floats) -> Floats:
        """K z, in standard deviations of the noise."""

    @abstractmethod
    def whitened_gradient(self, gradient: Floats) -> Floats:
        """A gradient with respect to K z, as one with respect to `whitened`."""

    @abstractmethod
    def random_headings(self, count: int, streams: Streams) -> Floats: ...

    @abstractmethod
    def headings_to(self, points: Floats) -> Floats:
        """The headings from the best fit to these points."""

    @abstractmethod
    def extent(self, H: Floats) -> Floats:
        """The least and the greatest values (2, k) of each row on B."""

    @abstractmethod
    def farthest(self, h: Floats) -> Floats:
        """A point of B where h is greatest."""

    @abstractmethod
    def outline(self) -> Outline: ...
