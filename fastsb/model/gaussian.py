"""What is particular to Gaussian noise: its statistic, its simulation and its set B.

Methods and calibrations reach the noise only through these classes.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ..kernels.jit import Floats
from ..kernels.tableau import DONE
from ..noise import Gaussian
from ..parallel import Pool, spans
from ..streams import Streams
from .constraints import FeasibleSet
from .coordinates import binary_scale
from .solver import Draws, Fit, Move, Solver
from .workspace import new_system, pad

# Beyond this many standard deviations, a double no longer resolves the noise.
MAX_SIGNAL = 1e12
# The llr counts as equal to a critical value this close, which is well above the solver's error.
TIE = 1e-9


def chi2_quantile(dof: int, tail: float) -> float:
    """The value that a chi-square exceeds with probability `tail`."""
    return float(chdtri(dof, tail)) if dof else 0.0


def _range_basis(K: Floats) -> tuple[Floats | None, Floats]:
    """An orthonormal basis U of K's range, or None if that is everything, and U'K."""
    basis, reduced = np.linalg.qr(K) if len(K) > K.shape[1] else (None, K)
    singular = np.linalg.svd(reduced, compute_uv=False)
    rank = np.sum(singular > 4 * np.finfo(float).eps * np.sqrt(max(K.shape)) * singular[0])
    if rank == len(reduced):
        return basis, reduced
    leading = np.linalg.svd(reduced, full_matrices=False)[0][:, :rank]
    return leading if basis is None else basis @ leading, leading.T @ reduced


def _noise(size: int, rank: int, streams: Streams) -> Floats:
    return pad(streams.generator().standard_normal((size, rank)))


# Truths that are compared, and functionals in a batch, ask for the same small pieces again.
_recent_noise = lru_cache(maxsize=64)(_noise)


class Functionals(NamedTuple):
    """h'x is `unit` times `row @ z`, for the solver's coordinates z."""

    rows: Floats  # (k, p)
    units: Floats  # (k,)


class GaussianModel:
    """A whitened problem, reduced to as many rows as K has rank."""

    def __init__(self, K: Floats, noise: Gaussian, background: Floats, feasible: FeasibleSet):
        """K is whitened and in the coordinates of `feasible`."""
        self.noise, self.background, self.feasible = noise, background, feasible
        self.bins, self.unknowns = K.shape
        self._basis, self.K = _range_basis(K)
        self.rank = len(self.K)
        self.system = new_system(self.K, feasible.region)
        # A task of this many fits takes a few milliseconds, unless one fit takes longer.
        entries = (self.rank + len(self.system.rows) + 8) * len(self.system.columns)
        self.fits_per_task = 2 ** int(np.clip(np.log2(2e7 / (entries * (self.rank + 8))), 1, 11))

    @property
    def is_classical(self) -> bool:
        """Whether the llr is chi-square with one degree of freedom at every truth."""
        return not self.feasible.region.has_inequalities

    def solver(self, pool: Pool) -> Solver:
        return Solver(self.system, self.rank, pad(self.feasible.start), pool)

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

    def reduce(self, y: Floats) -> tuple[Floats, Floats]:
        """Whiten data (..., n). Returns their part in K's range, and the rest's chi-square."""
        white = self.noise.whiten(y - self.background)
        if np.abs(white).max() > MAX_SIGNAL:
            raise ValueError(
                f"y lies more than {MAX_SIGNAL:g} standard deviations from zero, so rounding "
                "error rivals the noise: check the units of y and of the noise"
            )
        if self._basis is None:
            return pad(white), np.zeros(white.shape[:-1])
        reduced = white @ self._basis
        return pad(reduced), np.sum((white - reduced @ self._basis.T) ** 2, axis=-1)

    def observe(self, y: Floats, pool: Pool) -> "Observation":
        reduced, outside = self.reduce(y)
        return Observation(self, reduced, float(outside), pool)

    def nearest_noiseless(self, x: Floats, pool: Pool) -> "Observation":
        """The data that x gives without noise, or the nearest such data of a point in X."""
        expected = self.expected(pad(self.feasible.coordinates.from_x(x)))
        return Observation(self, self.expected(self.solver(pool).fit(expected).x), 0.0, pool)

    def limits(self, h: Floats, pool: Pool) -> Floats:
        """The least and the greatest h'x on X."""
        # HiGHS's absolute tolerance would overlook a small entry of h that has no limit.
        system = new_system(self.K[:0], self.feasible.region)
        anywhere = Solver(system, 0, pad(self.feasible.start), pool).fit(np.empty(0))
        return np.array([anywhere.move(h, side * np.inf).value for side in (-1, 1)])

    def random_headings(self, count: int, streams: Streams) -> Floats:
        """Directions (count, n) in the space of reduced data."""
        return _noise(count, self.rank, streams)

    def expected(self, z: Floats) -> Floats:
        """The reduced data that truths (..., p) would give without noise."""
        return z @ self.system.columns

    def simulate(self, expected: Floats, size: int, streams: Streams) -> Floats:
        """Reduced data sets (size, n) around one expected value, or one for each."""
        return expected + _noise(size, self.rank, streams)

    def llr(self, data: Floats, H: Floats, targets: Floats, pool: Pool) -> Floats:
        """The llr (N, k) of reduced data sets (N, n), each at its own values of k functionals."""
        pool.begin("fitting", len(data))
        solver, size = self.solver(pool), self.fits_per_task

        def task(span: slice) -> Floats:
            # Neighbours in a batch tend to be alike, so the first one starts the others.
            llr = solver.fit(data[span.start], reusable=True).batch_llr(
                data[span], H, targets[span]
            )
            pool.advance(len(llr))
            return llr

        return np.concatenate(pool.map(task, spans(len(data), 4 * size)))

    def pinned_llr(self, data: Floats, h: Floats, target: float, pool: Pool) -> Floats:
        """The llr (N,) of reduced data sets that share one value of h'x. This is faster."""
        centre = data.mean(axis=0)
        feasible = self.solver(pool).fit(centre).move(h, target)
        if feasible.status != DONE:
            return np.full(len(data), np.inf)
        start = self._start_for(centre, feasible.fit.x, h, pool)
        tasks = spans(len(data), 2 * self.fits_per_task)
        return np.concatenate(pool.map(lambda span: start.pinned_llr(data[span]).llr, tasks))

    def largest_quantile(self, tail: float) -> float:
        """A proved bound on the llr's quantile at any truth: the llr is at most |noise|^2."""
        return chi2_quantile(self.rank, tail)

    def null(self, z: Floats, h: Floats, pool: Pool) -> "NullDistribution":
        expected = self.expected(z)
        return NullDistribution(self, self._start_for(expected, z, h, pool), expected)

    def _start_for(self, centre: Floats, z: Floats, h: Floats, pool: Pool) -> Fit:
        """A fit with h pinned as at z, from which to fit data that scatter around `centre`."""
        # Some noise, whichever, frees about the same columns as the other fits will need.
        typical = centre + 0.5 * _recent_noise(1, self.rank, Streams(0))[0]
        return self.solver(pool).fit(typical, z, (h,), reusable=True)


@dataclass(frozen=True)
class NullDistribution:
    """The law of llr(h'x, K x + noise) at one truth x."""

    model: GaussianModel
    start: Fit
    expected: Floats

    def draw(self, size: int, streams: Streams) -> Draws:
        """The same streams give the same noise at every truth."""
        return self.start.pinned_llr(self.expected + _recent_noise(size, self.model.rank, streams))


@dataclass(frozen=True)
class Observation:
    """One data set and its best fit."""

    model: GaussianModel
    y: Floats  # reduced
    outside: float  # the chi-square that no x can change
    pool: Pool

    @property
    def fit(self) -> Fit:
        # Linear methods never ask. Before Python 3.12, `cached_property` locks other threads out.
        if "_fit" not in vars(self):
            vars(self)["_fit"] = self.model.solver(self.pool).fit(self.y)
        return vars(self)["_fit"]

    @property
    def s2(self) -> float:
        return self.fit.chi2 + self.outside

    def endpoints(self, H: Floats, rise: float) -> Floats:
        """The least and the greatest values (2, k) of each row where the llr is at most `rise`."""
        rows, targets = np.concatenate([H, H]), np.repeat([-np.inf, np.inf], len(H))
        values = self.pool.map(
            lambda span: self.fit.move_each(rows[span], targets[span], max(rise, TIE))[0],
            spans(len(rows), max(self.model.fits_per_task // 4, 1)),
        )
        return np.concatenate(values).reshape(2, -1)

    def endpoint(self, h: Floats, sign: float, rise: float) -> Move:
        """One end of the same range, with the constrained fit there."""
        return self.fit.move(h, sign * np.inf, max(rise, TIE))

    def llr(self, h: Floats, targets: Floats) -> Floats:
        """The llr of these data at several values of one functional."""

        def task(span: slice) -> Floats:
            H = np.tile(h, (len(targets[span]), 1))
            _, rises, statuses = self.fit.move_each(H, targets[span], np.inf)
            return np.where(statuses == DONE, rises, np.inf)

        return np.concatenate(self.pool.map(task, spans(len(targets), self.model.fits_per_task)))

    def simultaneous_rise(self, level: float) -> float:
        """The llr that the simultaneous bounds allow; negative if they allow no x."""
        return chi2_quantile(self.model.bins, 1 - level) - self.s2

    def berger_boos(self, eta: float) -> "BergerBoosSet":
        radius = chi2_quantile(self.model.rank, eta)
        poor_fit = self.fit.chi2 > radius or self.s2 > chi2_quantile(self.model.bins, eta)
        # A larger set keeps the coverage.
        return BergerBoosSet(self, radius + self.fit.chi2 * poor_fit, poor_fit)


@dataclass(frozen=True)
class BergerBoosSet:
    """B: the x in X whose reduced chi-square is at most `radius`."""

    observation: Observation
    radius: float
    poor_fit: bool

    @property
    def rise(self) -> float:
        """The largest llr in B."""
        return self.radius - self.observation.fit.chi2

    def within_face(self, constrained: Fit, z: Floats) -> Fit | None:
        """The best fit in the same slice with z's constraints active, if that lies in B."""
        (h,) = constrained.pinned
        solver = constrained.solver.on_face(z)
        move = solver.fit(constrained.y).move(h, float(h @ constrained.x))
        return move.fit if move.status == DONE and move.fit.chi2 <= self.radius else None

    def extreme(self, constrained: Fit, direction: Floats) -> Floats:
        """The point of the fit's slice of B whose expected data lie farthest along `direction`.

        B confines K x, so the point exists even where the slice is unbounded. A fit outside B
        stands for its slice.
        """
        budget = self.radius - constrained.chi2
        if budget <= TIE or not direction.any():
            return constrained.x
        model = self.observation.model
        objective = model.usable(model.system.columns @ (direction / np.abs(direction).max()))
        return constrained.move(objective, np.inf, budget).fit.x
