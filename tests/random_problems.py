"""Random problems that are hard for an active-set method, and independent answers to them."""

import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy.optimize import Bounds, LinearConstraint, linprog, nnls

import fastsb

RESPONSES = ["dense", "low rank", "integer", "repeated", "blur"]
CONSTRAINTS = ["nonnegative", "box", "rows", "degenerate", "equalities", "shape", "none"]


@dataclass
class Case:
    """`y = K x + noise`, with `lower <= A x <= upper`. `constraints` says the same to fastsb."""

    K: np.ndarray
    y: np.ndarray
    h: np.ndarray
    x: np.ndarray
    A: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    constraints: object

    def problem(self):
        return fastsb.Problem(self.K, noise=fastsb.Gaussian(sigma=1), constraints=self.constraints)

    def rescaled(self, units, row_units):
        """The same problem for `x * units`, with the constraint rows in other units too."""
        rows = LinearConstraint(
            self.A / units * row_units[:, None], self.lower * row_units, self.upper * row_units
        )
        noise = fastsb.Gaussian(sigma=1)
        return fastsb.Problem(self.K / units, noise=noise, constraints=rows), self.h / units

    def faces(self):
        """The constraints as `G x <= g`."""
        G, g = np.vstack([self.A, -self.A]), np.append(self.upper, -self.lower)
        return G[np.isfinite(g)], g[np.isfinite(g)]


def _response(rng, kind, n, p):
    if kind == "low rank":
        rank = rng.integers(1, min(n, p) + 1)
        return rng.normal(size=(n, rank)) @ rng.normal(size=(rank, p))
    if kind == "integer":
        return rng.integers(-1, 3, size=(n, p)).astype(float)
    if kind == "blur":
        distance = np.linspace(0, 1, n)[:, None] - np.linspace(0, 1, p)
        return 3 * np.exp(-((distance * min(n, p) / 1.2) ** 2))
    K = rng.normal(size=(n, p))
    if kind == "repeated":
        K = K[:, rng.integers(p, size=p)] * rng.choice([1, 1, -1, 2, 0], size=p)
    return K


def _constraints(rng, kind, p):
    """A feasible x, the rows with their limits, and the same as fastsb takes it."""
    x = rng.integers(0, 4, size=p) * rng.integers(0, 2, size=p).astype(float)
    eye, zeros, infinite = np.eye(p), np.zeros(p), np.full(p, np.inf)
    if kind == "none":
        return x, eye, -infinite, infinite, None
    if kind == "nonnegative":
        return x, eye, zeros, infinite, "nonnegative"
    if kind == "box":
        lower, upper = x - rng.choice([0, 1, np.inf], p), x + rng.choice([0, 2, np.inf], p)
        return x, eye, lower, upper, Bounds(lower, upper)
    if kind == "shape":
        rows = {
            "nonnegative": eye,
            "decreasing": -np.diff(eye, axis=0),
            "increasing": np.diff(eye, axis=0),
            "convex": np.diff(eye, 2, axis=0),
        }
        names = [str(name) for name in rng.choice(list(rows), rng.integers(1, 4), replace=False)]
        A = np.vstack([rows[name] for name in names])
        return np.ones(p), A, np.zeros(len(A)), np.full(len(A), np.inf), names

    m = rng.integers(1, 3 * p + 1)
    if kind == "rows":
        A = rng.normal(size=(m, p))
        upper = A @ x + rng.exponential(size=m)
    else:  # most rows pass through x, and some are repeated or opposite
        A = rng.integers(-1, 2, size=(m, p)).astype(float)[rng.integers(m, size=m)]
        upper = A @ x + rng.choice([0, 0, 0, 1], m)
    lower = np.full(m, -np.inf)
    if kind == "equalities":
        equal = rng.random(m) < 0.15
        lower[equal] = upper[equal] = A[equal] @ x
    constraints = [LinearConstraint(A, lower, upper)]
    if rng.random() < 0.5:
        A, lower, upper = np.vstack([A, eye]), np.append(lower, zeros), np.append(upper, infinite)
        constraints.append("nonnegative")
    return x, A, lower, upper, constraints


def random_case(seed, response, constraints, size=12):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(1, size + 1, size=2)
    K = _response(rng, response, n, p)
    x, *rows = _constraints(rng, constraints, p)
    y = K @ x + rng.choice([0, 1, 1, 3]) * rng.normal(size=n)
    h = [rng.normal(size=p), rng.integers(-1, 2, size=p) * 1.0, np.eye(p)[0], K[0]][rng.integers(4)]
    return Case(K, y, h, x, *rows)


def optimality_gap(case, x):
    """How far x is from the Karush-Kuhn-Tucker conditions, relative to the problem's size."""
    G, g = case.faces()
    slack, size = g - G @ x, 1 + np.abs(x).max()
    descent = case.K.T @ (case.y - case.K @ x)
    active = G[slack < 1e-8 * size]
    multipliers = nnls(active.T, descent, maxiter=10_000)[0] if len(active) else np.zeros(0)
    unexplained = np.linalg.norm(descent - multipliers @ active) / (1 + np.linalg.norm(case.K))
    return max(unexplained, -slack.min(initial=0)) / size


def clarabel_chi2(case, mu=None):
    """The least chi-square, with h'x = mu if given. Infinite if infeasible, NaN if unsure."""
    x, (G, g) = cp.Variable(len(case.h)), case.faces()
    constraints = [G @ x <= g] * (len(G) > 0) + ([] if mu is None else [case.h @ x == mu])
    program = cp.Problem(cp.Minimize(cp.sum_squares(case.y - case.K @ x)), constraints)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            program.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
        except cp.SolverError:
            return np.nan
    return program.value if program.status in ("optimal", "infeasible") else np.nan


def highs_limit(case, sign):
    """The extreme of h'x that the constraints allow."""
    found = linprog(-sign * case.h, *case.faces(), bounds=(None, None))
    return case.h @ found.x if found.status == 0 else sign * np.inf


def recedes(case, sign):
    """Whether h'x can go to infinity along a direction that K does not see."""
    G, _ = case.faces()
    _, singular, axes = np.linalg.svd(case.K)
    seen = axes[: np.sum(singular > 1e-13 * singular[0])]
    found = linprog(-sign * case.h, G, np.zeros(len(G)), seen, np.zeros(len(seen)), bounds=(-1, 1))
    return -found.fun > 1e-7
