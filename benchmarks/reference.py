"""A plain implementation of the published recipe, to time fastsb against.

Like the authors' code, it builds a CVXPY problem for every solve, walks with the `polytopewalk`
package, and regresses with scikit-learn's classic gradient boosting. The noise is unit Gaussian.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
from polytopewalk.dense import VaidyaWalk
from scipy.stats import chi2
from sklearn.ensemble import GradientBoostingRegressor

from fastsb.common.arrays import Floats

POINTS = 21_000
CHAINS = 12


@dataclass
class Reference:
    K: Floats
    constraints: Callable[[cp.Variable], list] = lambda x: [x >= 0]
    solver: str = "ECOS"

    def _solve(self, objective: Any, constraints: list) -> float:
        """The optimal value, or NaN if the solver gives up."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return cp.Problem(objective, constraints).solve(self.solver)
            except cp.SolverError:
                return np.nan

    def chi2(self, y: Floats, h: Floats | None = None, mu: float = 0.0) -> float:
        x = cp.Variable(self.K.shape[1])
        pinned = [] if h is None else [h @ x == mu]
        return self._solve(
            cp.Minimize(cp.sum_squares(y - self.K @ x)), self.constraints(x) + pinned
        )

    def llr(self, y: Floats, h: Floats, mu: float) -> float:
        return self.chi2(y, h, mu) - self.chi2(y)

    def extreme(self, y: Floats, h: Floats, radius: float) -> Floats:
        """The x that maximises h'x among those with a chi-square of at most `radius`."""
        x = cp.Variable(self.K.shape[1])
        inside = cp.norm(y - self.K @ x) <= np.sqrt(radius)
        self._solve(cp.Maximize(h @ x), [*self.constraints(x), inside])
        return x.value

    def osb(self, y: Floats, H: Floats, level: float) -> Floats:
        radius = self.chi2(y) + chi2.ppf(level, 1)
        return np.array([[h @ self.extreme(y, side * h, radius) for side in (-1, 1)] for h in H])

    def polytope(
        self, y: Floats, eta: float, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """The faces `A x <= b` around B, and their Chebyshev centre."""
        n, p = self.K.shape
        paired = np.vstack([np.eye(p), np.linalg.svd(self.K)[2]])
        A = np.vstack([paired, -paired, rng.normal(size=(200, p))])
        b = np.array([a @ self.extreme(y, a, chi2.isf(eta, n)) for a in A])
        centre, radius = cp.Variable(p), cp.Variable()
        self._solve(cp.Maximize(radius), [A @ centre + radius * np.linalg.norm(A, axis=1) <= b])
        return A, b, centre.value


@dataclass
class Pipeline:
    """One sliced interval, timed by stage. Below 1, `share` runs that part and scales the time."""

    reference: Reference
    share: float = 1.0
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def _stage(self, name: str, share: float) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = (time.perf_counter() - start) / share

    def run(self, y: Floats, h: Floats, level: float, between: Callable[[], object]) -> Floats:
        """The interval. `between` is called after each stage, to time a rival at the same hour."""
        reference, K, rng = self.reference, self.reference.K, np.random.default_rng(0)
        eta, steps = (1 - level) / 32, round(self.share * POINTS / CHAINS)
        share = steps * CHAINS / POINTS
        with self._stage("polytope", 1.0):
            A, b, centre = reference.polytope(y, eta, rng)
            ends = [reference.extreme(y, side * h, chi2.ppf(level, len(K))) for side in (-1, 1)]
        between()
        with self._stage("walk", share):
            stops = np.arange(1, CHAINS // 2 + 1) / (CHAINS // 2 + 1)
            starts = [centre + stop * (end - centre) for stop in stops for end in ends] * 2
            chains = [
                VaidyaWalk(r=0.5).generateCompleteWalk(steps, x, A, b, seed=i)
                for i, x in enumerate(starts)
            ]
            training, points = np.split(np.concatenate(chains), 2)
        between()
        with self._stage("llr draws", share):
            llr = np.array(
                [reference.llr(K @ x + rng.normal(size=len(K)), h, h @ x) for x in training]
            )
        between()
        with self._stage("regression", share):
            regressor = GradientBoostingRegressor(
                loss="quantile", alpha=level + eta, random_state=0
            )
            solved = np.isfinite(llr)
            quantiles = regressor.fit(training[solved], llr[solved]).predict(points)
        between()
        with self._stage("inversion", share):
            s2 = reference.chi2(y)
            accepted = np.array([reference.chi2(y, h, h @ x) - s2 for x in points]) <= quantiles
        between()
        return np.array([np.min(points[accepted] @ h), np.max(points[accepted] @ h)])
