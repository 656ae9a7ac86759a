"""Random Poisson problems, and independent answers to them."""

import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy.stats import chi2

import fastsb
from tests.random_problems import Case, random_case


@dataclass
class Counts:
    """The counts of a `Case`. Its last `gaussian` rows have unit normal noise."""

    case: Case
    background: np.ndarray
    blur: np.ndarray
    gaussian: int

    def problem(self):
        auxiliary = fastsb.Gaussian(sigma=np.ones(self.gaussian)) if self.gaussian else None
        noise = fastsb.Poisson(auxiliary=auxiliary, response_sigma=np.sqrt(self.blur))
        options = {"constraints": self.case.constraints, "background": self.background}
        return fastsb.Problem(self.case.K, noise=noise, **options)


def random_counts(seed, response, constraints, size=10):
    case, rng = random_case(seed, response, constraints, size), np.random.default_rng([seed, 1])
    gaussian = min(rng.choice([0, 0, 1, 3]), len(case.K) - 1)
    n = len(case.K) - gaussian
    if rng.random() < 0.8:
        case.K[:n] = np.abs(case.K[:n])
    case.K[:n] *= rng.choice([0.1, 1, 1, 100])
    signal = case.K @ case.x
    background = np.maximum(-signal, 0) + rng.choice([0, 0, 0.5]) * rng.random(len(signal))
    means = signal + background
    case.y = np.append(rng.poisson(means[:n]), means[n:] + rng.normal(size=gaussian))
    blur = rng.choice([0, 0, 1]) * means[:n] * rng.choice([0, 0.01, 1], n)
    return Counts(case, background, blur, gaussian)


def _solve(program):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            program.solve(cp.CLARABEL, tol_gap_abs=1e-9, tol_gap_rel=1e-11, tol_feas=1e-10)
        except cp.SolverError:
            return np.nan
    # `program.value` would be infinite at a mean of -1e-12.
    return {"optimal": program.solution.opt_val, "infeasible": np.inf}.get(program.status, np.nan)


def clarabel_deviance(counts, mu=None):
    """The least deviance, with each blur as a nuisance of its own. NaN if unsure."""
    case, n = counts.case, len(counts.blur)
    x, pull, (G, g) = cp.Variable(len(case.h)), cp.Variable(n), case.faces()
    means = case.K @ x + counts.background
    nu = means[:n] + cp.multiply(np.sqrt(counts.blur), pull)
    total = 2 * cp.sum(cp.kl_div(case.y[:n], nu)) + cp.sum_squares(pull)
    if counts.gaussian:
        total += cp.sum_squares(case.y[n:] - means[n:])
    constraints = [means[:n] >= 0] + [G @ x <= g] * (len(G) > 0)
    constraints += [] if mu is None else [case.h @ x == mu]
    return _solve(cp.Problem(cp.Minimize(total), constraints))


def box_ends(counts, level):
    """The range of h'x over the Garwood box and the ball, for a problem without blur."""
    case, n = counts.case, len(counts.blur)
    tail, y = (1 - level) / len(case.y), case.y[:n]
    x, (G, g) = cp.Variable(len(case.h)), case.faces()
    means = case.K @ x + counts.background
    lower, upper = np.nan_to_num(chi2.ppf(tail / 2, 2 * y)) / 2, chi2.isf(tail / 2, 2 * y + 2) / 2
    constraints = [means[:n] >= lower, means[:n] <= upper] + [G @ x <= g] * (len(G) > 0)
    if counts.gaussian:
        radius = chi2.isf(tail * counts.gaussian, counts.gaussian)
        constraints.append(cp.norm(case.y[n:] - means[n:]) <= np.sqrt(radius))
    return [s * _solve(cp.Problem(cp.Minimize(s * case.h @ x), constraints)) for s in (1, -1)]
