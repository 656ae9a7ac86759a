"""What the model of a noise provides. Methods and calibrations reach the noise only through this.

Points z and functionals h are in the solver's coordinates. The h of a joint test has several rows.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..common import Floats, Pool, Streams, as_floats, as_vectors
from ..common.arrays import binary_scale
from ..common.parallel import task_size
from ..constraints.feasible import FeasibleSet
from ..functions import Map
from ..solvers import RAY, Draws, Fit, Move, Polyhedron, Solver
from ..solvers.interior import Nodes
from ..solvers.lockstep import Lockstep
from ..solvers.projection import Projection
from ..solvers.workspace import Scratch, new_system, with_slots

Value = TypeVar("Value")
# The llr of h'x at one truth, for one toy from each row of standard normal numbers.
NullDistribution: TypeAlias = Callable[[Floats], Draws]
# The same at any truth, for any h.
NullAt: TypeAlias = Callable[[Floats, Floats, Pool], NullDistribution]
# From rows of normal numbers to the offsets and the counts of toys, as `Lockstep` takes them.
ToyTerms: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
# The cycles that the lockstep must save on each toy, to pay for setting it up at each truth.
_WORTH_LOCKSTEP = 5000


class Statement(NamedTuple):
    """A problem without its noise. Nuisance parameters come last, in the rows and the columns."""

    K: Floats
    background: Floats
    constraints: Any
    bins: int  # how many rows are data, and not measurements of nuisance parameters
    nuisance_values: Floats  # those that a truth has unless it says otherwise
    forward: Map | None = None  # a nonlinear model, of which K is the Jacobian at the first start
    starts: Floats | None = None  # (S, p)


class Functionals(NamedTuple):
    """h'x is `unit` times `row @ z`."""

    rows: Floats  # (k, p)
    units: Floats  # (k,)


class Optimum(Protocol):
    """A best fit, with or without a fixed functional."""

    @property
    def x(self) -> Floats: ...

    def move(self, h: Floats, target: float) -> Move[Any]: ...

    def hold(self, h: Floats, targets: Floats | float) -> Move[Any]: ...


class Model(ABC):
    """A problem as the solver sees it."""

    statistic: str  # what s2 is called
    has_likelihood: ClassVar[bool] = False
    is_linear: ClassVar[bool] = True  # or else the model is not, or a quantity
    is_additive = False  # the noise does not depend on x, and is added to K x
    is_symmetric: ClassVar[bool] = False  # and is symmetric about zero once it is whitened
    is_normal: ClassVar[bool] = False  # and is Gaussian of known size
    least_squares_per_fit: ClassVar[int] = 1
    pins = 1  # how many functionals its solvers fix at once

    def __init__(self, statement: Statement, feasible: FeasibleSet, K: Floats) -> None:
        """K has the rows that the solver fits, in its coordinates."""
        self.statement, self.feasible, self.K = statement, feasible, K
        (self.rows, self.unknowns), self.bins = statement.K.shape, statement.bins
        self._system, self._scratch = new_system(K, feasible.region), Scratch()
        self._is_seen = K.any(axis=0)
        height, (m, width) = len(K) + 8, self._system.rows.shape
        # About how many operations a first least-squares fit takes, and any fit of this model.
        self.first_fit_cost = (height + m) * width * height
        self.fit_cost = self.first_fit_cost * self.least_squares_per_fit
        self.derived: dict[Hashable, Any] = {}  # what methods work out once for all data sets
        self._known: dict[str, Any] = {}

    def once(self, key: str, work: Callable[[], Value]) -> Value:
        """A part of the model that is worked out on first use."""
        if key not in self._known:
            self._known[key] = work()
        return self._known[key]

    def with_pins(self, pins: int) -> Self:
        """The same model, for the joint test of so many functionals."""

        def variant() -> Any:
            other = copy.copy(self)
            other.pins, other._system = pins, with_slots(self._system, pins)
            other._scratch, other._known = Scratch(), {}
            return other

        return self if pins == self.pins else self.once(f"{pins} pins", variant)

    @property
    def fits_per_task(self) -> int:
        return task_size(self.fit_cost)

    @property
    def is_classical(self) -> bool:
        """Whether the llr is chi-square with one degree of freedom at every truth."""
        return self.is_normal and not self.feasible.region.has_inequalities

    def likelihood(self, user: str) -> "Likelihood":
        """This model, for a user that needs the law of the noise."""
        raise ValueError(
            f"{user} needs the law of the noise, which Symmetric() leaves unknown: for an "
            'interval use method="sps"'
        )

    def solver(self, pool: Pool) -> Solver:
        """Least squares on the rows of K."""
        return Solver(self._system, len(self.K), self.feasible.start, pool, self._scratch)

    def functionals(self, H: Floats) -> Functionals:
        rows = self.feasible.coordinates.rows(H)
        units = binary_scale(rows)
        units[units == 0] = 1.0
        return Functionals(self.usable(rows / units[:, None]), units)

    def usable(self, rows: Floats) -> Floats:
        """Rows of about size one, less the far tails on which a pivot would overflow."""
        return np.where((np.abs(rows) < 1e-100) & self._is_seen, 0.0, rows)

    def truth(self, name: str, x: ArrayLike) -> Floats:
        """A user's x, with the nuisance parameters that it leaves out."""
        x, rest = as_floats(name, x, 1), self.statement.nuisance_values
        if len(x) == self.unknowns:
            return x
        return np.append(as_vectors(name, x, self.unknowns - len(rest), "columns in K"), rest)

    def describe(self) -> Any:
        """K, as a checkpoint knows it."""
        return self.statement.K

    def fingerprint(self, x: Floats) -> list[str]:
        """The same for any functions, in a study of the truth x."""
        return []

    def for_one_call(self) -> Self:
        """The same model, with a count of `evaluations` of its own."""
        return self

    @property
    def evaluations(self) -> int:
        """At how many points the user's functions have been evaluated."""
        return 0

    def locate(self, x: Floats) -> Floats:
        """The point z of a user's x, which must meet the constraints."""
        return self.feasible.locate(x)

    def expected(self, x: Floats) -> Floats:
        """The data that a user's x gives on average."""
        return self.statement.K @ x + self.statement.background

    def to_x(self, z: Floats) -> Floats:
        return self.feasible.coordinates.to_x(z)

    def image(self, z: Floats) -> Floats:
        """K z, for points (..., p)."""
        return z @ self.K.T

    def check_data(self, y: Floats) -> None:  # noqa: B027
        """Refuse data (..., n) that this noise cannot give."""

    @abstractmethod
    def observe(self, y: Floats, pool: Pool) -> "DataSet": ...

    def observe_toy(self, expected: Floats, noise: Floats, pool: Pool) -> "DataSet":
        """`observe` for their sum. Knowing the noise may save work, no more."""
        return self.observe(expected + noise, pool)


class Likelihood(Model):
    """A model whose noise has a known law: it has an llr, toys and a set B."""

    has_likelihood = True
    # The llr counts as equal to a critical value this close, well above the solver's error.
    tie: ClassVar[float]
    # Whether the llr can take single values with positive probability, other than zero.
    is_discrete = False
    # A toy is made from so many standard normal numbers, which lets truths share their noise.
    normals_per_toy: int
    mean_variance: Floats = np.empty(0)  # of each count's mean; other rows have unit noise

    def likelihood(self, user: str) -> "Likelihood":
        return self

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
        """The llr (N,) of the user's data sets (N, n), at one value of h'x or at one for each.

        An h of several rows takes one value of each.
        """

    def llr_at(self, truths: Floats, H: Floats, normals: Floats, pool: Pool) -> Floats:
        """One draw (N, k) of each functional's llr at each of N truths, each with its normals."""

        def task(span: slice) -> Floats:
            nulls = (self.null(truths[span.start], h, pool) for h in H)
            return np.array([null(normals[span]).llr for null in nulls]).T

        return pool.map_spans(task, len(truths), 1)

    @abstractmethod
    def null(self, z: Floats, h: Floats, pool: Pool) -> NullDistribution: ...

    def null_for_comparisons(self, z: Floats, h: Floats, pool: Pool) -> NullAt:
        """What serves in place of `null` to compare truths near z."""
        return self.null

    def counted_means(self, z: Floats) -> Floats:
        """The means at z of the rows that are counts."""
        return np.empty(0)

    def toy_terms(self, z: Floats) -> ToyTerms:
        """What makes the toys at z, for a model that has a `lockstep`."""
        raise NotImplementedError

    @abstractmethod
    def slope_in_normals(self, z: Floats, shifts: Floats) -> Floats:
        """About half the llr's gradient (..., normals) at z, from the `shifts` of `Draws`."""

    @property
    def fit_cycles(self) -> float:
        """About those of one exact llr: a fit to timings, from 3 to 1,000 unknowns."""
        cycles = 2.5 * self.fit_cost**0.83 + 4000 * len(self.mean_variance)
        return cycles * min(0.75 + self.pins / 4, 4.0)

    @property
    def nodes(self) -> Nodes | None:
        """The problem as the interior-point solver sees it, unless it is too large for that."""
        given = self.K, self.feasible.without_floors, len(self.mean_variance), self.pins
        return self.once("nodes", lambda: Nodes.of(*given))

    @property
    def lockstep(self) -> Lockstep | None:
        """The solver for rough toys, if the problem's structure makes that the faster one."""
        if (most := self.fit_cycles - _WORTH_LOCKSTEP) <= 0 or not (nodes := self.nodes):
            return None
        given = nodes, self.mean_variance, self.feasible.floors, most
        return self.once("lockstep", lambda: Lockstep.of(*given))

    def projection(self, most_cycles: float, *, boxed: bool) -> Projection | None:
        """What places truths in a slice of B in lockstep, if a step takes no more cycles."""
        if most_cycles <= 0 or not (nodes := self.nodes):
            return None
        return self.once("projection", lambda: Projection.of(self.K, nodes, most_cycles, boxed))

    @abstractmethod
    def largest_quantile(self, tail: float) -> float:
        """A proved bound on the llr's quantile at any truth."""


class DataSet(ABC):
    """One data set and its best fit."""

    model: Model
    pool: Pool
    _fit: Optimum | None = None

    @property
    def fit(self) -> Any:
        """An `Optimum`. Linear methods seldom ask, so it is found on first use."""
        if self._fit is None:  # before Python 3.12, `cached_property` locks other threads out
            self._fit = self._best_fit()
        return self._fit

    @abstractmethod
    def _best_fit(self) -> Optimum: ...

    @property
    @abstractmethod
    def s2(self) -> float:
        """The least chi-square, or deviance."""

    def doubts(self) -> list[str]:
        """In sentences, where the fits so far have disagreed. Those of a linear model never do."""
        return []

    @abstractmethod
    def as_given(self) -> tuple[Floats, Floats]:
        """y in the user's units, and how far a toy's background is off from the stated one."""


class FitResiduals(NamedTuple):
    """The best fit's residuals, whitened, and what a check of the model needs beside them."""

    values: Floats  # (n,)
    basis: Floats | None  # of the range of the whitened K; None if that is everything
    informative: NDArray[np.bool_]  # (n,) false where a bin is fitted as empty
    whitener: Floats | None  # (bins, bins) what whitens pulls, if the noise is correlated
    # The residuals (N, n) and the statistic (N,) of toys around the best fit, not fitted again.
    toys: Callable[[np.random.Generator, int], tuple[Floats, Floats]]


class Observation(DataSet):
    """One data set, with its llr."""

    model: Likelihood

    @abstractmethod
    def endpoints(self, H: Floats, critical: float) -> Floats:
        """Each row's least and greatest values (2, k) where the llr is at most `critical`."""

    @abstractmethod
    def endpoint(self, h: Floats, sign: float, critical: float, slack: float = 0.0) -> Move[Any]:
        """One end of the same range, with the constrained fit there.

        Its llr may miss `critical` by the share `slack`, if that saves work.
        """

    @abstractmethod
    def llr(self, h: Floats, targets: Floats) -> Floats:
        """The llr of these data at several values of one functional."""

    def optima_within(self, llr: float) -> list[Floats]:
        """The local optima whose llr is at most this."""
        return [self.fit.x]

    @abstractmethod
    def scores(self, fit: Any) -> Floats:
        """The log likelihood's slope in each whitened mean, at one of its fits."""

    @abstractmethod
    def least_squares(self) -> Fit:
        """The best fit of the chi-square that is nearest to the statistic around its minimum."""

    @abstractmethod
    def simultaneous(self, tail: float) -> tuple["BergerBoosSet | None", float]:
        """A set that misses x with this chance, or None if it is empty; and its llr, if any."""

    @abstractmethod
    def berger_boos(self, eta: float) -> "BergerBoosSet": ...

    def fits_poorly(self, eta: float) -> bool:
        """Whether the data reject the model, as a true model's do in about 2 eta at most."""
        return self.berger_boos(eta).poor_fit

    @abstractmethod
    def residuals(self) -> FitResiduals: ...


class Outline(NamedTuple):
    """B: the points of `region` with `|misfit - image @ (z - point)|^2 <= radius`."""

    region: Polyhedron
    point: Floats  # of B
    image: Floats
    misfit: Floats
    radius: float


class Aim(NamedTuple):
    """Picks a point of any slice: the one whose `whitened` means lie nearest to `target`.

    Without that, it is the one farthest along `direction`, or the fit if that is zero. B confines
    K z, so this exists even where the slice is unbounded.
    """

    direction: Floats
    face: Floats | None = None  # a point whose active constraints to keep, where B allows
    target: Floats | None = None

    @property
    def moves(self) -> bool:
        """Whether it picks any other point than the fit."""
        return self.target is not None or bool(self.direction.any())


class BergerBoosSet(ABC):
    """B: a confidence set for the truth. Directions are in the space of K z."""

    observation: Observation
    poor_fit: bool
    sigma: Any  # about the noise of each of the model's rows
    is_polytope: ClassVar[bool]  # apart from the ball of the nuisances' measurements

    def anchors(self, H: Floats, level: float) -> Floats | None:
        """Points of B towards which the published recipe starts its chains, if it names any."""
        return None

    @abstractmethod
    def in_slice(self, fit: Any, aims: list[Aim]) -> list[Floats]:
        """The point that each aim picks in a constrained fit's slice of B.

        The fit always counts as a point of its slice, even where that misses B.
        """

    def towards_the_counts(self, fit: Any) -> list[Aim]:
        """Aims at the truths of a slice that make the observed counts likeliest, if any."""
        return []

    def whitened(self, z: Floats) -> Floats:
        """K z, in standard deviations of the noise."""
        return self.observation.model.image(z) / self.sigma

    def whitened_by_least_squares(self, z: Floats) -> Floats:
        """The same, as the observation's `least_squares` has it."""
        return self.whitened(z)

    def random_directions(self, count: int, streams: Streams) -> Floats:
        normals = streams.generator().standard_normal((count, len(self.observation.model.K)))
        return normals / self.sigma

    def directions_to(self, points: Floats) -> Floats:
        """The directions from the best fit to these points."""
        return self.whitened(points - self.observation.fit.x) / self.sigma

    @abstractmethod
    def extent(self, H: Floats) -> Floats:
        """The least and the greatest values (2, k) of each row on B."""

    @abstractmethod
    def meets(self, h: Floats, z: Floats, llr: float) -> bool:
        """Whether B holds a point at which h is as at z, the constrained fit with this llr."""

    @abstractmethod
    def farthest(self, h: Floats) -> Floats:
        """A point of B where h is greatest."""

    def support(self, h: Floats) -> Floats | None:
        """The same, or None if h grows without limit."""
        is_ray = self.observation.least_squares().move(h, np.inf, 1.0).status == RAY
        return None if is_ray else self.farthest(h)

    @abstractmethod
    def outline(self) -> Outline: ...
