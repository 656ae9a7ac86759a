"""One data set under a nonlinear model, as the methods see it."""

import math
import threading
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from ...common import Floats, Pool, SolverError
from ...common.distributions import chi2_quantile
from ...functions import Linear
from ...kernels.active_set.exits import RAY, WALL
from ...solvers import Fit, Move, Polyhedron, Solver
from ...solvers.nonlinear import Accuracy
from ..base import FitResiduals, Observation
from .ends import EndSearch
from .fits import SAME_DEVIANCE, Fitter, Tangent
from .optima import NonlinearFit, Survey
from .plausible import DevianceBall

_FINEST = Accuracy(1e-16, 300)
_ROUGH = 0.05  # of the llr at an end


class NonlinearObservation(Observation):
    def __init__(
        self, model: Any, fitter: Fitter, data: Floats, pool: Pool, hint: Floats | None = None
    ) -> None:
        """A `hint` is one more start."""
        self.model, self.fitter, self.data, self.pool, self._hint = model, fitter, data, pool, hint
        self._linearisation: tuple[Tangent, Fit] | None = None
        self._lock, self._met_other_branch = threading.RLock(), False
        self._scouted: dict[float, Floats] = {}

    def _best_fit(self) -> NonlinearFit:
        return Survey(self.fitter, self.data, self.pool, self._hint).best

    @property
    def survey(self) -> Survey:
        return self.fit.survey

    @property
    def s2(self) -> float:
        return max(self.fit.deviance, 0.0)

    @property
    def sigma(self) -> Floats:
        """About the noise of each row."""
        return np.sqrt(self.fitter.law.variances(self.data[0] + 1))

    def as_given(self) -> tuple[Floats, Floats]:
        measured, known = self.data
        return self.fitter.surface.noise.unwhiten(measured), known - self.fitter.law.background

    def optima_within(self, llr: float) -> list[Floats]:
        return [one.x for one in self.survey.within(llr)]

    def refitted(self, z: Floats) -> Floats:
        """Where a free fit from z ends, as nearly as rounding lets it."""
        found = self.fitter.fit(self.data[None], z[None], self.pool, accuracy=_FINEST)
        return self.fitter.lifted(found.z[0])

    def llr(self, h: Floats, targets: Floats) -> Floats:
        fit = self.fit  # which all threads then share

        def task(span: slice) -> Floats:
            return np.array([fit.move(h, mu).increase for mu in targets[span]])

        return self.pool.map_spans(task, len(targets), 1)

    def endpoints(self, H: Floats, critical: float) -> Floats:
        _ = self.fit  # which all threads then share
        tasks = [(h, sign, critical + self.model.tie) for sign in (-1.0, 1.0) for h in H]
        return np.reshape(self.pool.map(lambda task: self.endpoint(*task).value, tasks), (2, -1))

    def endpoint(
        self, h: Floats, sign: float, critical: float, slack: float = 0.0
    ) -> Move[NonlinearFit]:
        llr, p = max(critical, self.model.tie), self.fitter.p
        is_mixed = np.count_nonzero(h) > 1 or h[p:].any()
        far = self._far_points(llr) if is_mixed else np.empty((0, p))
        search = EndSearch(self.survey, self.least_squares, h, sign, llr, slack, far)
        end, has_branches = search.outermost()
        if has_branches:
            self._met_other_branch = True
        increase = max(end.deviance - self.fit.deviance, 0.0)
        if math.isinf(end.value) and increase <= self.model.tie:
            return Move(end.value, 0.0, RAY, self.fit)
        return Move(end.value, increase, end.status, end.fit)

    def _far_points(self, llr: float) -> Floats:
        """Where single unknowns reach a bound or infinity. The search for a sum may miss these.

        Each power of four of the llr is scouted once. A large model is not, for the cost.
        """
        p, scouted = self.fitter.p, 4.0 ** math.ceil(math.log(max(llr, 1.0), 4))
        points = np.empty((0, p))
        if self.fitter.is_dear or isinstance(self.fitter.surface.forward, Linear):
            return points
        with self._lock:
            if scouted not in self._scouted:
                given = self.survey, self.least_squares
                ends = []
                for h, sign in product(np.eye(p, len(self.fit.x)), (-1.0, 1.0)):
                    with suppress(SolverError):  # one proposal among many
                        ends.append(
                            EndSearch(*given, h, sign, scouted, _ROUGH, points).outermost()[0]
                        )
                walls = (end.fit.x[:p] for end in ends if end.status == WALL)
                self._scouted[scouted] = np.vstack([points, *walls])
        return self._scouted[scouted]

    def scores(self, fit: NonlinearFit) -> Floats:
        return fit.scores

    def tangent(self) -> Tangent:
        """At the best fit."""
        return self._linearised()[0]

    def least_squares(self) -> Fit:
        return self._linearised()[1]

    def _linearised(self) -> tuple[Tangent, Fit]:
        with self._lock:  # or the count of evaluations would depend on the threads
            self._linearisation = self._linearisation or self._linearise()
        return self._linearisation

    def _linearise(self) -> tuple[Tangent, Fit]:
        """In the fit, each quantity is one more unknown, which a row ties to the others."""
        best, p, X = self.fit.x, self.fitter.p, self.fitter.X
        k = len(best) - p
        tangent = self.fitter.tangent(best, np.eye(k, p + k, p), self.sigma, self.pool)
        ties = np.hstack([np.nan_to_num(tangent.h, posinf=0.0, neginf=0.0), -np.eye(k)])
        free, rows = np.full(k, np.inf), np.pad(X.rows, ((0, 0), (0, k)))
        bounds = np.append(X.lower, -free), np.append(X.upper, free)
        region = Polyhedron(*bounds, rows, X.row_lower, X.row_upper)
        region = region.with_rows(ties, ties @ best, ties @ best)
        K = np.pad(tangent.solver.K, ((0, 0), (0, k)))
        y = K @ best + tangent.reduce(self.fit.scores * self.sigma)
        solver = Solver.of(K, region, best, self.pool, self.model.pins)
        return tangent, solver.fit(y)

    def simultaneous(self, tail: float) -> tuple[DevianceBall | None, float]:
        radius = self.fitter.law.largest_deviance(tail)
        return None if radius < self.s2 else DevianceBall(self, radius, False), radius - self.s2

    def berger_boos(self, eta: float) -> DevianceBall:
        law, dof, tangent = self.fitter.law, min(self.fitter.p, self.model.rows), self.tangent()
        poor_fit = self.s2 > law.poor_deviance(eta)
        if law.counted:  # the bound on the deviance, as if the unknowns were as many counts
            extent = dof * math.log(4) + chi2_quantile(2 * dof, eta)
            return DevianceBall(self, self.s2 + extent, poor_fit)
        # As for a linear K, what only the constraints keep the best fit from explaining counts too.
        inside = float(np.sum(tangent.reduce(self.fit.scores) ** 2))
        extent = chi2_quantile(dof, eta)
        poor_fit = poor_fit or inside > extent
        return DevianceBall(self, self.s2 + extent - (0 if poor_fit else inside), poor_fit)

    def residuals(self) -> FitResiduals:
        fitter, surface = self.fitter, self.fitter.surface
        z, no_pins = self.fit.x[None, : fitter.p], np.empty((0, len(self.fit.x)))
        values, slopes, *_ = surface.evaluate(z, no_pins, self.pool)
        K = slopes[0] * surface.weights[:, None] * surface.units
        means = values[0] * surface.weights + fitter.law.background
        found = fitter.law.residuals(self.data, means, K, fitter.solver.deviances)
        return found._replace(whitener=surface.noise.pull_whitener(self.model.bins))

    def doubts(self) -> list[str]:
        survey, doubts = self.survey, []
        excess = survey.deviances - self.fit.deviance
        if (worse := excess[excess > 10 * SAME_DEVIANCE]).size:
            doubts.append(
                f"The starts disagree: {len(worse)} of {len(excess)} ended in other optima, the "
                f"best of which has a {self.model.statistic} larger by {worse.min():.3g}."
            )
        if len(excess) - len(worse) == 1 < len(worse):
            doubts.append(
                "Only one found the best fit, so there may be a better: give more starts."
            )
        if self._met_other_branch:
            doubts.append(
                "The starts lead to different ends. These are the outermost that they found."
            )
        if survey.better:
            gain = self.fit.deviance - min(one.deviance for one in survey.better)
            doubts.append(
                f"A constrained fit beat the best free one by {gain:.3g}, so the llr is too small: "
                "give a better start."
            )
        return doubts
