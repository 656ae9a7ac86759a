"""The solver far from ordinary scales: large offsets, steep spectra, and hardly any events."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, brentq
from scipy.special import xlog1py, xlogy
from scipy.stats import chi2, norm

import fastsb
from fastsb import Poisson, Problem
from fastsb.common.parallel import Pool
from tests.helpers import ends, unit_problem
from tests.random_problems import (
    CONSTRAINTS,
    RESPONSES,
    Case,
    clarabel_chi2,
    highs_limit,
    random_case,
)

pytestmark = pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")
exact = np.vectorize(Fraction, otypes=[object])


def exactly_less(values, rows, x):
    """`values - rows @ x`, rounded once."""
    finite = np.isfinite(values)
    difference = exact(np.where(finite, values, 0.0)) - exact(rows) @ exact(x)
    return np.where(finite, difference.astype(float), values)


def translated(case, shift):
    """The same problem for `x + shift`."""
    y = exactly_less(case.y, case.K, -shift)
    limits = [exactly_less(limit, case.A, -shift) for limit in (case.lower, case.upper)]
    return Case(
        case.K, y, case.h, case.x + shift, case.A, *limits, LinearConstraint(case.A, *limits)
    )


def check_translation(seed, distance):
    case = random_case(seed, RESPONSES[seed % 5], CONSTRAINTS[seed % 7], [4, 12, 25][seed % 3])
    rng, p = np.random.default_rng([seed, 7]), len(case.h)
    directions = [rng.normal(size=p), np.ones(p), rng.random(p) * (rng.random(p) < 0.4)]
    shift = np.round(distance * rng.choice(directions))
    far = translated(case, shift)
    if np.abs(far.y).max() > 1e12:
        with pytest.raises(ValueError, match=r"1e\+12 standard deviations"):
            fastsb.interval(far.problem(), far.y, far.h, method="osb")
        return
    near = translated(far, -shift)  # with the rounding that the far one has suffered
    found, expected = (fastsb.interval(c.problem(), c.y, c.h, method="osb") for c in (far, near))
    rounding = 1e-6 + 1e-14 * (distance + np.linalg.norm(np.abs(case.K) @ np.abs(shift)))
    assert np.sqrt(found.s2) == pytest.approx(np.sqrt(expected.s2), abs=rounding)
    size = 1 + np.abs(expected.fit).max() + np.nan_to_num(expected.high - expected.low, posinf=0)
    assert ends(found) - case.h @ shift == pytest.approx(ends(expected), abs=rounding * size)


@pytest.mark.parametrize(
    ("seed", "distance"),
    [(802, 1e9), (865, 1e9), (997, 1e9), (1067, 1e9), (375, 1e10), (434, 1e11), (865, 1e11)],
)
def test_a_translation_changes_nothing(seed, distance):
    check_translation(seed, distance)


@pytest.mark.slow
@pytest.mark.parametrize("distance", [1e9, 1e10, 1e11])
def test_many_translations(distance):
    for seed in range(700):
        check_translation(seed, distance)


@pytest.mark.parametrize("distance", [0, 1e9, 1e11])
def test_rows_that_contradict_are_refused_far_from_the_origin_too(distance):
    rows = LinearConstraint([[1, -1], [1, -1]], [0.1, -np.inf], [np.inf, 0])
    with pytest.raises(ValueError, match="the constraints allow no x"):
        unit_problem(np.eye(2), [rows, Bounds(distance, np.inf)])


@pytest.mark.parametrize("seed", [4, 5, 7, 8, 95, 124, 170])
def test_rows_hold_for_unknowns_that_only_the_far_tail_of_K_sees(seed):
    case = random_case(seed, "blur", ["rows", "degenerate", "equalities"][seed % 3], 25)
    case.K, case.y = case.K[-1 - seed % 3 :], case.y[-1 - seed % 3 :]
    result = fastsb.interval(case.problem(), case.y, case.h, method="osb")
    assert result.s2 == pytest.approx(clarabel_chi2(case), abs=1e-6)


def spectrum(seed, events):
    """A falling spectrum seen through a blur: its problem, its counts, and four functionals."""
    rng = np.random.default_rng(seed)
    p = rng.choice([5, 10, 20, 40])
    n = rng.choice([p, p, 2 * p, p // 2])
    distance = (np.linspace(0, 1, n)[:, None] - np.linspace(0, 1, p)) * min(n, p)
    K = np.exp(-0.5 * (distance / rng.choice([0.3, 0.6, 1, 2, 4])) ** 2)
    K /= K.sum(axis=0)
    exponential = 10 ** -np.linspace(0, rng.choice([2, 6, 10, 13, 16, 25]), p)
    x = [exponential, np.arange(1.0, p + 1) ** -rng.choice([3, 6, 10])][rng.integers(2)]
    x *= events / x.sum()
    background = rng.choice([0, 0, 1.0])
    y = rng.poisson(K @ x + background).astype(float)
    H = np.vstack([np.eye(p)[[0, rng.integers(p), -1]], np.ones(p)])
    shapes = ["nonnegative", "decreasing", "convex"][: [1, 1, 0, 2, 3][seed % 5] * (events > 100)]
    return Problem(K, noise=Poisson(), constraints=shapes, background=background), y, H


def garwood(y, level):
    tail = (1 - level) / len(y) / 2
    return np.nan_to_num(chi2.ppf(tail, 2 * y)) / 2, chi2.isf(tail, 2 * y + 2) / 2


def greatest_sum(weights, y, rise):
    """The greatest `weights @ means` at a deviance of `rise`, by Lagrange duality."""

    def means(price):
        return y / (1 - weights / price)

    def excess(price):
        counted = y > 0
        m = means(price)[counted]
        return 2 * np.sum(m - y[counted] - xlogy(y[counted], m / y[counted])) - rise

    least = max(weights.max(), 0) * (1 + 1e-13) + 1e-13
    price = brentq(excess, least, 1e9 * np.abs(weights).max()) if excess(least) > 0 else least
    return weights @ means(price) - price * excess(price) / 2


def check_five_events(seed):
    """Without constraints, a K with independent rows lets the means be anything."""
    problem, y, H = spectrum(seed, 5)
    osb, ssb = (fastsb.interval(problem, y, H, method=method) for method in ("osb", "ssb"))
    K, known = problem.K, problem.background
    if len(K) > K.shape[1] or np.linalg.cond(K) > 1e11:
        # The means are confined, or nearly so. The total then lies within that of free ones.
        lower, upper = garwood(y, 0.95)
        if ssb.status[-1] != "empty":
            slack = 1e-3 * upper.sum()
            assert (lower - known).sum() - slack < ssb.low[-1] < ssb.high[-1]
            assert ssb.high[-1] < (upper - known).sum() + slack
        return
    for h, one, simultaneous in zip(H, ends(osb), ends(ssb), strict=True):
        weights = np.linalg.lstsq(K.T, h, rcond=1e-14)[0]
        if np.abs(weights @ K - h).max() > 1e-4:
            assert [*one, *simultaneous] == [-np.inf, np.inf] * 2
            continue
        close = 1e-5 * np.abs(weights).max()
        box = np.sort(weights * (garwood(y, 0.95) - known), axis=0).sum(axis=1)
        assert simultaneous == pytest.approx(box, abs=close * len(y))
        free = [s * greatest_sum(s * weights, y, chi2.ppf(0.95, 1)) for s in (-1, 1)]
        assert one == pytest.approx(free - weights @ known, abs=close * len(y))


@pytest.mark.parametrize("seed", [4, 12, 16, 26, 41, 63, 67, 169, 224, 244, 1119])
def test_five_events_without_constraints(seed):
    check_five_events(seed)


@pytest.mark.slow
def test_many_sets_of_five_events():
    for seed in range(300):
        check_five_events(seed)


def test_the_default_and_a_study_on_five_events_without_constraints():
    problem, y, H = spectrum(26, 5)
    osb = fastsb.interval(problem, y, H[-1], method="osb", level=0.68)
    assert problem.K @ osb.fit + problem.background == pytest.approx(y, abs=1e-9)
    method = fastsb.AdaOSB(draws=200, samples=1)
    default = fastsb.interval(problem, y, H[-1], method=method, level=0.68, rng=0)
    assert default.low < (y - problem.background).sum() < default.high
    x = np.arange(40) % 3 / 8
    study = fastsb.coverage(problem, x, H[-1], methods=["osb"], trials=20, rng=0)
    assert (study.x.tolist(), study["osb"].errors) == (x.tolist(), {})


def deviance(y, excess):
    """That of the means `y + excess`."""
    return 2 * np.sum(excess - xlog1py(y, excess / np.maximum(y, 1)))


class AroundTheFit:
    """The problem for Clarabel, in standard deviations from a fit, which spares it the digits."""

    def __init__(self, problem, y, fit):
        K, p = problem.K, len(fit)
        self.y, self.sigma, self.scaled = y, np.sqrt(1 + y), cp.Variable(p)
        self.units = 1 / np.linalg.norm(K / self.sigma[:, None], axis=0)
        self.misfit = exactly_less(y - problem.background, K, fit)
        self.change = (K * self.units / self.sigma[:, None]) @ self.scaled
        shapes = [np.eye(p), -np.diff(np.eye(p), axis=0), np.diff(np.eye(p), 2, axis=0)]
        self.shapes = np.vstack(shapes[: len(problem.constraints)])
        A = np.vstack([K, self.shapes])
        room = -exactly_less(-np.append(problem.background, np.zeros(len(A) - len(K))), A, fit)
        sizes = np.maximum(np.abs(A * self.units).max(axis=1), room / 100)
        self.allowed = [A * self.units / sizes[:, None] @ self.scaled >= -room / sizes]

    def farthest_in_the_box(self, h):
        lower, upper = (np.array(garwood(self.y, 0.95)) - self.y + self.misfit) / self.sigma
        box, size = [self.change >= lower, self.change <= upper], np.abs(h * self.units).max()
        objective = cp.Minimize(-h * self.units / size @ self.scaled)
        return -size * cp.Problem(objective, self.allowed + box).solve(cp.CLARABEL)

    def least_deviance(self, h, step):
        """With h'x at `step` from the fit, by Newton's method."""
        size, y = np.abs(h * self.units).max(), self.y
        pinned = [h * self.units / size @ self.scaled == step / size]
        excess = np.zeros(len(y))  # of the means over the counts
        for _ in range(20):
            means = np.where(y > 0, y + excess, 1.0)
            slope = np.where(y > 0, excess / means, 1.0)
            further = cp.multiply(self.sigma, self.change) - self.misfit - excess
            model = 2 * slope @ further + cp.sum_squares(cp.multiply(np.sqrt(y) / means, further))
            cp.Problem(cp.Minimize(model), self.allowed + pinned).solve(cp.CLARABEL)
            excess = np.maximum(excess + further.value, np.where(y > 0, means / 4 - y, 0))
            if np.all(np.abs(further.value) < 1e-3 * self.sigma):
                break
        return deviance(y, excess)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", [159, 216])
def test_a_steep_spectrum_of_1e13_counts(seed):
    problem, y, H = spectrum(seed, 1e13)
    osb, ssb = (fastsb.interval(problem, y, H, method=method) for method in ("osb", "ssb"))
    reference, fitted = AroundTheFit(problem, y, osb.fit), (H @ osb.fit)[:, None]
    box = np.array([[s * reference.farthest_in_the_box(s * h) for s in (-1, 1)] for h in H])
    assert np.all(np.abs(ends(ssb) - fitted - box) <= 1e-3 * np.diff(box))

    model, critical = problem._model, chi2.ppf(0.95, 1)
    observation, (rows, _) = model.observe(y, Pool(1)), model.functionals(H)
    for i, side in np.ndindex(len(H), 2):
        if abs(end := ends(osb)[i, side]) < 1e-9 * osb.high[i]:
            continue  # the constraints end the interval
        # An allowed x reaches the end within the critical value, and Clarabel finds no better one.
        x = model.to_x(observation.endpoint(rows[i], 2 * side - 1, critical).fit.x)
        assert np.all(reference.shapes @ x >= -1e-15 * (np.abs(reference.shapes) @ x))
        assert H[i] @ x == pytest.approx(end, abs=1e-6 * (osb.high - osb.low)[i])
        llr = deviance(y, -exactly_less(y - problem.background, problem.K, x)) - osb.s2
        assert llr == pytest.approx(critical, rel=1e-5)
        assert reference.least_deviance(H[i], end - fitted[i, 0]) - osb.s2 > critical - 1e-4


@pytest.mark.parametrize("method", ["ssb", "osb"])
@pytest.mark.parametrize(
    ("constraints", "expected"),
    [(None, [-np.inf, np.inf]), ("nonnegative", [0, np.inf]), (Bounds(1, 2), [2, 4])],
)
@pytest.mark.parametrize(("y", "background"), [([0, 0], 0), ([1, 3], 2)])
def test_counts_through_a_response_of_zeros(method, constraints, expected, y, background):
    options = {"constraints": constraints, "background": background}
    problem = Problem(np.zeros((2, 2)), noise=Poisson(), **options)
    assert ends(fastsb.interval(problem, y, [1, 1], method=method)).tolist() == expected


def check_unseen_unknowns(seed, seen):
    """K sees one further unknown or none, so the ends are those of the constraints alone."""
    rng = np.random.default_rng(seed)
    case = random_case(seed, "dense", CONSTRAINTS[seed % 7], rng.choice([3, 6, 15]))
    p, (m, _) = len(case.h), case.A.shape
    units = [10 ** rng.uniform(-12, 12, p), np.full(p, 10 ** rng.uniform(-25, 25)), np.ones(p)]
    units, row_units = units[seed % 3], 10 ** rng.uniform(-8, 8, m)
    shift = np.round(rng.normal(size=p) * 1e9) * (seed % 3 == 2)
    far = translated(case, shift)
    A = np.column_stack([case.A / units * row_units[:, None], np.zeros(m)])
    rows = LinearConstraint(A, far.lower * row_units, far.upper * row_units)
    problem = Problem(
        [np.append(np.zeros(p), seen)], noise=Poisson(), constraints=rows, background=2
    )
    found = ends(fastsb.interval(problem, [2], np.append(case.h / units, 0), method="ssb"))
    expected = [highs_limit(case, sign) for sign in (-1, 1)]
    assert found - case.h @ shift == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("seen", [0, 1])
@pytest.mark.parametrize("seed", [4, 67, 74, 122, 456, 547])
def test_simultaneous_bounds_on_unknowns_that_no_count_sees(seed, seen):
    check_unseen_unknowns(seed, seen)


@pytest.mark.slow
@pytest.mark.parametrize("seen", [0, 1])
def test_many_unknowns_that_no_count_sees(seen):
    for seed in range(500):
        check_unseen_unknowns(seed, seen)


def test_the_largest_count():
    problem = Problem([[1]], noise=Poisson(), constraints="nonnegative")
    result = fastsb.interval(problem, [1e14], [1], level=0.68, rng=0)
    tolerance = 4 * result.critical_error.max() / 2  # the root of a critical value near one
    reach = norm.ppf((1 + 0.68 + result.eta) / 2)
    assert (ends(result) - 1e14) / 1e7 == pytest.approx([-reach, reach], abs=tolerance)
    with pytest.raises(ValueError, match=r"y\[0\] is .* the limit for a count is 1e\+14"):
        fastsb.interval(problem, [1e14 + 1], [1])
    with pytest.raises(ValueError, match=r"the model expects 2e\+14 counts in bin 0"):
        fastsb.coverage(problem, [2e14], [1], methods=["osb"], trials=1)
