"""Sign-perturbed sums (Csaji, Campi and Weyer, 2015).

With the design's QR factors U and T, and `z = T (theta - estimate)`, the reference sum is |z|^2.
Perturbation i has `|c - k V'z|^2`, where `V diag(k) V'` is `U' D U` for its signs D, and c is
`V'U' D` times the residuals. It beats the reference within an ellipsoid, or a cylinder.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from scipy.special import bdtr

from ..common import Floats, Pool, Streams, as_count, as_floats, check_size, spans
from ..common.arrays import aligned, binary_scale, range_basis
from ..common.parallel import task_size
from ..kernels.algebra.dense import PANEL
from ..kernels.algebra.lanes import padded
from ..kernels.signs import FLAT, add_signed_grams, solve_secular

MAX_PERTURBATIONS = 100_000
_TIE = 1e-10
# Signs are drawn in fixed blocks, of perturbations and of rows. They decide every seeded answer.
_SUMS_PER_BLOCK, _ROWS_PER_BLOCK = 25, 4096
# Operations for each dimension of one ellipsoid, in finding its farthest point.
_SECULAR_OPERATIONS = 5000
_ENTRIES_PER_PART = 1 << 21


@dataclass(frozen=True)
class Scheme:
    """The options that the user chooses before seeing y."""

    block: int = 1
    ridge: float = 0.0
    perturbations: int | None = None

    def __post_init__(self) -> None:
        options = vars(self)
        options["block"] = as_count("block", self.block)
        options["ridge"] = float(as_floats("ridge", self.ridge, 0))
        if self.ridge < 0:
            raise ValueError(f"ridge must not be negative, but is {self.ridge:g}")
        if self.perturbations is not None:
            options["perturbations"] = as_count("perturbations", self.perturbations, 2)

    def sums_at(self, level: float) -> int:
        """m, the number of sums with the reference."""
        rare = min(level, 1 - level)
        m = self.perturbations or max(100, math.ceil(round(5 / rare, 6)))
        if m > MAX_PERTURBATIONS or round(m * rare, 9) < 1:
            raise ValueError(
                f"level = {level:.10g} cannot be had from {m:,} perturbations: it needs at least "
                f"{math.ceil(round(1 / rare, 6)):,}, and the limit is {MAX_PERTURBATIONS:,}"
            )
        return m


def check_rank(name: str, rank: int, shape: tuple[int, ...]) -> None:
    if rank < min(shape):
        raise ValueError(
            f"{name} is rank-deficient: it has rank {rank} for {shape[1]} columns. Sign-perturbed "
            "sums need independent columns, so drop those that the others determine"
        )


@dataclass(frozen=True)
class Perturbations:
    """The m - 1 perturbed sums. A theta is accepted if q of them beat the reference."""

    q: int
    estimate: Floats  # (d,)
    root: Floats  # (r, d) T, where r is d unless there are fewer rows
    k: Floats  # (m - 1, r), like c
    c: Floats
    V: Floats  # (m - 1, r, r)
    wins_ties: Any
    residual: float  # the norms of the residuals and of y, which scale the rounding
    signal: float
    rows: int
    scheme: Scheme

    @property
    def curvature(self) -> Floats:
        """`1 - k^2`, and zero along a cylinder."""
        a = (1 - self.k) * (1 + self.k)
        return np.where(a > FLAT, a, 0.0)

    @property
    def _rounding(self) -> float:
        return 1e-14 * self.signal

    def ellipsoids(self) -> tuple[Floats, Floats, Floats]:
        """Where each wins: `|scales * V'z - centres|^2 <= radii`."""
        scales = np.sqrt(self.curvature)
        reduced = np.divide(self.c, scales, out=np.zeros_like(scales), where=scales > 0)
        # A point that ties, to rounding, may be accepted too. Exact data leave no other.
        slack = 4 * self._rounding / np.min(scales, axis=1, where=scales > 0, initial=1.0)
        return scales, -self.k * reduced, (np.linalg.norm(reduced, axis=1) + slack) ** 2

    def wins(self, theta: Floats) -> Any:
        """How many perturbed sums beat the reference at each point (N, d)."""
        z, counts = (theta - self.estimate) @ self.root.T, []
        for part in spans(len(z), max(_ENTRIES_PER_PART // self.k.size, 1)):
            reference = np.linalg.norm(z[part], axis=1)
            perturbed = self.c[:, None] - self.k[:, None] * (z[part] @ self.V)
            margin = np.linalg.norm(perturbed, axis=2) - reference
            tie = _TIE * (self.residual + reference) + self._rounding
            won = np.where(np.abs(margin) <= tie, self.wins_ties[:, None], margin > 0)
            counts.append(won.sum(axis=0))
        return np.concatenate(counts)

    def radius(self, pool: Pool) -> float:
        """The greatest |z|^2 in the outer ellipsoid."""
        reaches, unit = np.empty(len(self.k)), self.residual or 1.0
        parts = spans(len(reaches), task_size(_SECULAR_OPERATIONS * self.k.shape[1]))
        pool.map(lambda own: solve_secular(self.k[own], self.c[own] / unit, reaches[own]), parts)
        slack = 4 * self._rounding / np.maximum(self.curvature.min(axis=1), FLAT)
        return float(np.sort(np.sqrt(reaches) * unit + slack)[-self.q]) ** 2

    def whitened(self, H: Floats) -> Floats:
        """Functionals (N, d) of theta as functionals of z."""
        return scipy.linalg.solve_triangular(self.root, H.T, trans="T").T

    def hull(self, lows: Floats, highs: Floats) -> Floats:
        """The ends (2, N), from each perturbation's (m - 1, N): accepted points lie in q sets."""
        return np.array([np.sort(lows, axis=0)[self.q - 1], np.sort(highs, axis=0)[-self.q]])

    def ends(self, H: Floats) -> Floats:
        """An interval (2, N) for each functional, all of which hold the region."""
        scales, centres, radii = self.ellipsoids()
        bounded = scales.min(axis=1, keepdims=True) > 0
        ends = np.outer([-np.inf, np.inf], np.ones(len(H)))
        if np.sum(~bounded) < self.q:
            inverse = self.V / np.where(bounded, scales, 1.0)[:, None]
            for part in spans(len(H), max(_ENTRIES_PER_PART // self.k.size, 1)):
                w = self.whitened(H[part]) @ inverse
                middle = np.einsum("inj,ij->in", w, centres)
                lengths = np.linalg.norm(w, axis=2)
                reach = np.where(bounded, np.sqrt(radii)[:, None] * lengths, np.inf)
                ends[:, part] = H[part] @ self.estimate + self.hull(middle - reach, middle + reach)
        return np.where(H.any(axis=1), ends, 0.0)

    def why_unbounded(self) -> str | None:
        """Why the region has no bound, or None if it has one."""
        m, d, block = len(self.k) + 1, len(self.estimate), self.scheme.block
        if np.sum(~self.curvature.all(axis=1)) < self.q:
            return None
        # Each sign must fall on d rows in general position; with ridge, only the negative one.
        each, sides = -(-d // block), 1 if self.scheme.ridge else 2
        blocks = np.arange(sides * each, 4 * each + 80)
        failing = np.minimum(sides * bdtr(each - 1, blocks, 0.5), 1.0)
        needed = block * int(blocks[np.argmax(bdtr(self.q - 1, m - 1, failing) >= 0.95)])
        if self.rows < needed:
            return (
                f"{self.rows} rows are too few: at this level, {d} unknowns need about {needed} "
                "rows for a bounded region"
            )
        return (
            f"the region is unbounded. About {needed} rows in general position would mostly do, "
            f"but of these {self.rows}, too few tell some of the {d} unknowns apart"
        )


def perturb(
    design: Floats,
    y: Floats,
    penalty: Floats,
    scheme: Scheme,
    level: float,
    streams: Streams,
    pool: Pool,
) -> Perturbations:
    """`penalty` (d, d) times theta is what the ridge shrinks. Its rows keep their signs."""
    (n, d), m = design.shape, scheme.sums_at(level)
    if scheme.ridge:
        design, y = np.vstack([design, math.sqrt(scheme.ridge) * penalty]), np.pad(y, (0, d))
    check_size("the stack of perturbed matrices", (m, min(design.shape), min(design.shape)))
    units = binary_scale(design.T)
    U, T = np.linalg.qr(design / np.where(units > 0, units, 1.0))
    check_rank("the design", len(range_basis(T)[1]), design.shape)
    projection, r = y @ U, len(T)
    residuals = y - U @ projection
    residuals -= U @ (residuals @ U)
    residual = float(scipy.linalg.norm(residuals))
    rows = aligned(len(U), padded(r + 1))
    rows[:, :r], rows[:, r] = U, residuals / (residual or 1.0)

    def block_of_sums(span: slice) -> tuple[Floats, Floats, Floats]:
        generator, width = streams["signs"][span.start].generator(), rows.shape[1]
        grams, panel = aligned(span.stop - span.start, width, width), aligned(PANEL, width)
        for part in spans(n, max(_ROWS_PER_BLOCK // scheme.block, 1) * scheme.block):
            pool.check()
            length = part.stop - part.start
            flips = generator.integers(2, size=(len(grams), -(-length // scheme.block)), dtype=bool)
            flips = np.repeat(flips, min(scheme.block, length), axis=1)[:, :length]
            add_signed_grams(rows[part], np.ascontiguousarray(1.0 - 2.0 * flips), panel, grams)
        grams += rows[n:].T @ rows[n:]
        k, V = np.linalg.eigh(grams[:, :r, :r], "U")
        return k.clip(-1, 1), np.einsum("ijl,ij->il", V, grams[:, :r, r]) * residual, V

    blocks = pool.map(block_of_sums, spans(m - 1, _SUMS_PER_BLOCK))
    k, c, V = map(np.concatenate, zip(*blocks, strict=True))
    generator = streams["ties"].generator()
    ranks = generator.permutation(m)
    # Between two multiples of 1 / m, chance picks one, which keeps the level exact.
    q = math.floor(round((1 - level) * m, 9) + generator.random())
    if r == d:
        solution = scipy.linalg.solve_triangular(T, projection)
    else:
        solution = np.linalg.lstsq(T, projection)[0]
    estimate, signal = solution / np.where(units > 0, units, 1.0), float(scipy.linalg.norm(y))
    wins_ties = ranks[1:] > ranks[0]
    return Perturbations(q, estimate, T * units, k, c, V, wins_ties, residual, signal, n, scheme)
