"""The short steps that reach a maximum of the quantile inside a face."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import chi2, gamma, norm

import fastsb
from fastsb.calibration.ascent import Ascent
from fastsb.calibration.candidates import Effort, Evaluator
from fastsb.calibration.search import Search
from fastsb.common.parallel import Pool
from fastsb.common.streams import Streams
from fastsb.likelihoods import Aim, chi_square
from fastsb.problem.profiles import LinearProfile
from tests.hard_truths import counts, counts_with_nuisances, ledge, signs, smeared, spread
from tests.helpers import SIGMAS, unit_problem

TAIL = 0.31  # of the quantile that adaOSB takes at level 0.68


def nearest(case, y, target):
    """Our nearest point of the truth's slice of B to the user's x `target`."""
    model = case.problem._model
    (h,), (unit,) = model.functionals(case.h[None])
    observation = model.observe(y, Pool(1))
    region, fit = observation.berger_boos(0.01), observation.fit.move(h, case.h @ case.x / unit).fit
    means = region.whitened(model.feasible.coordinates.from_x(target))
    return model.to_x(region.in_slice(fit, [Aim(0 * means, target=means)])[0])


@pytest.mark.parametrize("distance", [0.2, 5.0])  # inside B, and beyond its rim
def test_the_nearest_point_of_a_gaussian_slice(distance):
    case, rng = smeared(2), np.random.default_rng(0)
    K, (y,), x = case.problem.K, case.simulate(1, rng), cp.Variable(60, nonneg=True)
    target = case.x + distance * rng.normal(size=60)
    within = [case.h @ x == case.h @ case.x, cp.norm(y - K @ x) <= chi2.isf(0.01, 60) ** 0.5]
    cp.Problem(cp.Minimize(cp.norm(K @ (x - target))), within).solve(cp.CLARABEL)
    assert nearest(case, y, target) == pytest.approx(x.value, abs=2e-3)


@pytest.mark.parametrize("distance", [0.5, 30.0])
def test_the_nearest_point_of_a_slice_for_counts(distance):
    case, rng = counts_with_nuisances(), np.random.default_rng(0)
    K, (y,), x = case.problem.K, case.simulate(1, rng), cp.Variable(36)
    target, tail = case.x + distance * rng.normal(size=36), 0.01 / 36 / 2
    lower = np.append(gamma.ppf(tail, y[:30]), y[30:] - norm.isf(tail))
    upper = np.append(gamma.isf(tail, y[:30] + 1), y[30:] + norm.isf(tail))
    means, sigma = K @ x + case.problem.background, np.append(np.sqrt(1 + y[:30]), np.ones(6))
    within = [case.h @ x == case.h @ case.x, x[:30] >= 0, lower <= means, means <= upper]
    cp.Problem(cp.Minimize(cp.sum_squares(K @ (x - target) / sigma)), within).solve(cp.CLARABEL)
    assert nearest(case, y, target) == pytest.approx(x.value, abs=2e-3)


def tail_beyond(case, critical, draws=8000):
    """How often the truth's llr exceeds a critical value, and the error of that beside ours."""
    data = case.simulate(draws, np.random.default_rng(1))
    llr = fastsb.llr(case.problem, data, case.h, case.h @ case.x)
    return np.mean(llr > critical), np.sqrt(TAIL * (1 - TAIL) * (1 / draws + 1 / 2000))


@pytest.mark.parametrize("case", [spread(1), counts(1)], ids=["gaussian", "poisson"])
def test_the_critical_value_reaches_the_quantile_of_a_spread_truth(case):
    data = case.simulate(100, np.random.default_rng(0))
    y = data[np.argsort(fastsb.llr(case.problem, data, case.h, case.h @ case.x))[68]]
    result = fastsb.interval(case.problem, y, case.h, level=0.68, rng=0)
    assert case.h @ result.fit > case.h @ case.x
    tail, error = tail_beyond(case, result.critical[0])
    assert tail <= TAIL + SIGMAS * error


def test_the_hunt_finds_a_spread_truth():
    """It starts from a truth whose two halves are alike, and has a low quantile."""
    problem, _, h = spread(1, 40)
    found = fastsb.hunt(problem, np.full(40, 0.75), h, level=0.68, rng=0)
    peak = spread(1.5, 40)
    tail, error = tail_beyond(peak, found["low peak"].quantile)
    assert found["given"].quantile < 1.5
    assert tail <= 0.32 + SIGMAS * error


def test_the_hunt_finds_twins_despite_far_tails():
    offsets = np.subtract.outer(np.arange(60), np.arange(60))
    K = (ndtr((offsets + 0.5) / 0.6) - ndtr((offsets - 0.5) / 0.6)).reshape(30, 2, 60).sum(axis=1)
    h = np.repeat(signs(15), 4)
    x = 1.0 * (h < 0)
    twin = fastsb.hunt(unit_problem(K), x, h, level=1 - 1e-9)["high twin"]
    assert twin.value > h @ x + 5
    assert K @ twin.x == pytest.approx(K @ x, abs=1e-3)


def climb(case, means):
    """The maximum's x, and the draws that it took, from the best fit to `means` in h'x's slice."""
    model, streams = case.problem._model, Streams(0)
    (h,), (unit,) = model.functionals(case.h[None])
    observation = model.observe(means, Pool(1))
    evaluator = Evaluator(observation.berger_boos(0.01), TAIL)
    here = LinearProfile(observation, h).at(case.h @ case.x / unit)
    (start,) = evaluator.evaluate(here, [evaluator.constrained_fit], 32, streams[0])
    maximum = Ascent(evaluator, Effort(32, 256, 2000)).climb(here, start, streams[1])
    return model.to_x(maximum.best[0].truth), evaluator.draws


def test_effort_follows_the_evidence():
    case = spread(2)
    uneven = np.tile([0.0, 4, 0, 0], 15)
    assert climb(case, uneven)[1] > 1.5 * climb(case, case.x)[1]


def test_unknowns_that_no_longer_feel_their_bounds_are_brought_back():
    case = spread(2)
    lifted = case.x + 4 * (np.arange(60) < 6) * (case.x == 0)
    assert climb(case, lifted)[0][::2] == pytest.approx(0, abs=0.2)


def test_an_accepted_stretch_behind_a_wall_is_found(monkeypatch):
    """The scan is made to stop too far in, as it does by chance for some seeds."""
    case, scan = ledge(), Search._scan
    monkeypatch.setattr(Search, "_scan", lambda *given: scan(*given)._replace(llr=5.0))
    y = case.x + np.where(case.h > 1, 0.78, 0.0)
    assert fastsb.llr(case.problem, y, case.h, case.h @ case.x) < 18.5  # the quantile is 20
    assert fastsb.interval(case.problem, y, case.h, level=0.68, rng=0).low <= case.h @ case.x


def test_a_failed_step_is_an_error(monkeypatch):
    def fail(*_):
        raise fastsb.SolverError("no step")

    monkeypatch.setattr(chi_square, "nearest_in_ball", fail)
    with pytest.raises(fastsb.SolverError, match="no step"):
        fastsb.interval(unit_problem(np.eye(3)), [0, 0, 1], [1, 1, -1], rng=0)


def test_the_margin_is_added_and_reported(monkeypatch):
    case, sample, measured = spread(1), Evaluator.sample, []

    def recorded(evaluator, *given):
        toys = sample(evaluator, *given)
        measured.append(toys.quantile())
        return toys

    monkeypatch.setattr(Evaluator, "sample", recorded)
    (y,) = case.simulate(1, np.random.default_rng(0))
    result = fastsb.interval(case.problem, y, case.h, level=0.68, rng=0)
    assert result.critical_margin.max() > 0
    for value in result.critical - result.critical_margin:
        assert pytest.approx(value) in [quantile.value for quantile in measured]
    assert np.all(result.critical_margin < 2 * result.critical_error)
    assert f"up to {result.critical_margin.max():.2f} for what the search" in str(result)


def test_there_is_no_margin_without_a_search_or_without_room_to_move():
    problem = unit_problem([[1.0]])
    assert np.isnan(fastsb.interval(problem, [3], [1], method="osb").critical_margin).all()
    assert fastsb.interval(problem, [3], [1], rng=0).critical_margin.tolist() == [0, 0]
