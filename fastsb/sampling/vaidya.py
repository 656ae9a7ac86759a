"""Vaidya chains on any polytope."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ..common import Floats, Pool, Streams, spans
from ..common.arrays import aligned
from ..kernels.algebra.dense import PANEL
from ..kernels.algebra.lanes import padded
from ..kernels.samplers.vaidya import Scratch, Slabs, walk

_OPERATIONS_PER_CALL = 3e8


def _merge_opposites(A: Floats, slack: Floats) -> tuple[Floats, Floats, Floats]:
    """Write `A w <= slack` as `lower <= rows @ w <= upper`, with one row for opposite faces."""
    leading = A[np.arange(len(A)), np.argmax(np.abs(A), axis=1)]
    rows, limits = A / leading[:, None] + 0.0, slack / leading
    slabs: list[list] = []
    latest: dict[bytes, list] = {}
    for row, limit in zip(rows, limits, strict=True):
        side, slab = 1 + int(limit > 0), latest.get(row.tobytes())
        if slab is None or np.isfinite(slab[side]):
            slab = latest[row.tobytes()] = [row, -np.inf, np.inf]
            slabs.append(slab)
        slab[side] = limit
    merged, lower, upper = map(np.array, zip(*slabs, strict=True))
    return merged, lower, upper


@dataclass(frozen=True)
class VaidyaWalk:
    """A polytope in the kernel's coordinates `v = frame @ (x - centre)`."""

    slabs: Slabs
    centre: Floats
    frame: Floats

    @classmethod
    def on(cls, A: Floats, b: Floats, centre: Floats) -> "VaidyaWalk":
        """The polytope `A x <= b` must be bounded, with no row of zeros and `centre` inside."""
        rows, lower, upper = _merge_opposites(A, b - A @ centre)
        nearest = np.minimum(-lower, upper)
        rows, lower, upper = rows / nearest[:, None], lower / nearest, upper / nearest
        # The walk is affine invariant, so the best-conditioned rows may serve as coordinates.
        d, order = len(centre), scipy.linalg.qr(rows.T, mode="r", pivoting=True)[1]
        frame, others = rows[order[:d]], rows[order[d:]]
        p, r = padded(d), padded(len(others))
        dense, columns = aligned(r, p), aligned(p, r)
        dense[: len(others), :d] = np.linalg.solve(frame.T, others.T).T
        columns[:] = dense.T
        limits = np.repeat([[-np.inf], [np.inf]], p + r, axis=1)
        limits[:, np.r_[:d, p : p + len(others)]] = lower[order], upper[order]
        return cls(Slabs(dense, columns, limits[0], limits[1], d, len(A)), centre, frame)

    def chain(
        self, start: Floats, steps: int, radius: float, streams: Streams, pool: Pool
    ) -> Floats:
        """The point (steps, d) after each step."""
        (r, p), d = self.slabs.rows.shape, self.slabs.dimension
        shapes = [(p, p)] * 3 + [(PANEL, p)] + [(p + r,)] * 3 + [(p,)] * 2
        scratch = Scratch(*(aligned(*shape) for shape in shapes))
        v, points = aligned(p), np.empty((steps, p))
        v[:d] = self.frame @ (start - self.centre)
        rng = streams.generator()
        for span in spans(steps, max(int(_OPERATIONS_PER_CALL / ((p + r) * p * p + 1e4)), 1)):
            pool.check()
            out = points[span]
            normals = rng.standard_normal((len(out), d))
            thresholds = -rng.exponential(size=len(out))
            if walk(self.slabs, scratch, radius, v, normals, thresholds, out) < 0:
                raise ValueError("start is too near the boundary of the polytope to walk from")
            pool.advance(len(out))
        return self.centre + points[:, :d] @ np.linalg.inv(self.frame).T
