"""What nonlinear results report, and the studies and checks that take such a model."""

import json
import math
import pickle

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint

import fastsb
from fastsb import Forward, Functional, Gaussian, Nuisance, Poisson, Problem
from fastsb.cli import execute
from tests.helpers import SIGMAS, holds_its_size, unit_problem
from tests.nonlinear.problems import decay_data, decay_problem, square_problem

TRUTH, RATE = [5, 0.5, 5, 3], [0, 1, 0, 0]
MIRROR = unit_problem(
    Forward(lambda x: np.array([x[0], x[1] ** 2, x[1] / 10]), start=[10, 5]), None
)


def test_two_pieces_give_their_hull_and_say_so(tmp_path):
    result = fastsb.interval(square_problem(), [25], [1], method="osb")
    assert [result.low, result.high] == pytest.approx(np.sqrt(25 + 1.959964) * np.array([-1, 1]))
    assert "not one interval: 0 is not among them" in str(result)
    result.save(tmp_path / "hull.json")
    assert str(fastsb.load(tmp_path / "hull.json")) == str(result)
    (tmp_path / "plain.json").write_text(result.to_json())
    assert str(fastsb.load(tmp_path / "plain.json")) == str(result)
    assert not fastsb.interval(square_problem(), [1], [1], method="osb").doubts


def test_optima_are_told_apart_however_near_they_are_beside_their_size():
    forward = Forward(lambda x: (x - 1000) ** 2, start=[[1003], [997]])
    problem = Problem(forward, noise=Gaussian(sigma=1), constraints=None)
    result = fastsb.interval(problem, [9], [1], method="osb")
    assert [1000 - result.low, result.high - 1000] == pytest.approx([np.sqrt(9 + 1.959964)] * 2)
    assert "not one interval" in result.doubts[-1]


@pytest.mark.parametrize("start", [-1, 1])
def test_either_of_two_equal_fits_can_lie_on_the_hypothesis_side(start):
    problem = Problem(Forward(np.square, start=[start]), noise=Gaussian(sigma=1), constraints=None)
    assert fastsb.hypothesis_test(problem, [26.8], [1], 5, alternative="less", rng=0).pvalue == 1


def test_a_start_in_the_wrong_basin_does_no_harm_and_is_reported():
    forward = Forward(lambda x: np.array([x[0] ** 2, x[0] / 2]), start=[-3])
    problem = Problem(forward, noise=Gaussian(sigma=1), constraints=None)
    result = fastsb.interval(problem, [9, 1.5], [1], level=[0.68, 0.999], method="osb")
    assert result.fit == pytest.approx([3])
    assert result.low[0] > 0 > result.low[1]
    assert "The starts disagree" in result.doubts[0]
    assert "starts disagree" in str(fastsb.hypothesis_test(problem, [9, 1.5], [1], 2.8, rng=0))


def test_a_quantity_covers_at_the_least_value_that_it_can_have():
    problem = Problem(np.eye(2), noise=Gaussian(sigma=1), constraints=None)
    energy = Functional(lambda x: np.sum(x**2, axis=-1), lambda x: 2 * x)
    result = fastsb.interval(problem, [0.6, -0.8], energy, method="osb")
    assert -1e-6 < result.low <= 0
    assert result.high == pytest.approx((1 + 1.959964) ** 2)
    draws = 2000  # both components count at the origin, so the llr has two degrees of freedom
    found = fastsb.null_quantile(problem, [0, 0], energy, level=0.68, draws=draws, rng=0)
    assert abs(np.exp(-found / 2) - 0.32) < SIGMAS * np.sqrt(0.68 * 0.32 / draws)


def test_several_quantities_beside_nuisances_and_the_extended_problem():
    offset = Nuisance([1, 1], value=2, sigma=0.5, bounds=(0, None))
    stated = {"noise": Poisson(), "constraints": Bounds(0, 6), "nuisances": {"offset": offset}}
    problem, y = Problem(Forward(np.exp, start=[1, 1]), **stated), [20, 45]
    both = fastsb.interval(problem, y, Functional(np.exp), method="osb")
    linear = Problem(np.eye(2), **stated | {"constraints": Bounds(1, np.exp(6))})
    wanted = fastsb.interval(linear, y, np.eye(2), method="osb")
    np.testing.assert_allclose([both.low, both.high], [wanted.low, wanted.high], rtol=1e-6)
    own, theirs = (
        fastsb.interval(pickle.loads(pickle.dumps(one.extended)), [*y, 2], [0, 0, 1], method="osb")
        for one in (problem, linear)
    )
    assert [own.low, own.high] == pytest.approx([theirs.low, theirs.high], rel=1e-6)


def test_a_study_resumes_only_with_its_own_functions(tmp_path):
    def study(problem, h):
        options = {"methods": ["osb", "ssb"], "trials": 12, "checkpoint": tmp_path / "study"}
        return fastsb.coverage(problem, [1.5], h, level=0.68, rng=0, **options)

    first = study(square_problem("nonnegative"), Functional(np.exp))
    assert first.truth == pytest.approx([np.exp(1.5)])
    assert np.all(first["ssb"].low <= first["osb"].low + 1e-6)
    assert study(square_problem("nonnegative"), Functional(np.exp)).to_dict() == first.to_dict()
    cube = Forward(lambda x: x**3, start=[1])
    other = Problem(cube, noise=Gaussian(sigma=1), constraints="nonnegative")
    for given in (other, Functional(np.exp)), (square_problem("nonnegative"), Functional(np.sinh)):
        with pytest.raises(ValueError, match="It was left as it is"):
            study(*given)


def test_the_hunt_finds_the_mirror_image_and_a_harder_truth():
    truths = fastsb.hunt(square_problem(), [0.5], [1], level=0.68, rng=0)
    assert truths["low twin"].value == pytest.approx(-0.5)
    assert truths["low twin"].is_twin
    assert "high twin" not in truths
    assert truths["high peak"].quantile > truths["given"].quantile


@pytest.mark.slow
def test_a_hunt_for_each_of_two_quantities():
    problem = Problem(np.eye(2), noise=Gaussian(sigma=1), constraints="nonnegative")
    h = Functional(lambda x: np.stack([x.prod(-1), x.sum(-1) ** 2], -1))
    methods = ["osb", "oracle"]
    found = fastsb.coverage_hunt(problem, [1, 2], h, methods=methods, trials=20, level=0.68, rng=0)
    assert found["given"].truth == pytest.approx([2, 9])
    peak = found["high peak of h[1]"]
    assert peak.truth == pytest.approx(peak.x.sum() ** 2)


def test_the_model_check_finds_a_bump():
    y = decay_data(TRUTH)
    assert not fastsb.gof.check(decay_problem(), y, rng=0).rejected
    y[14:17] += 0.4
    found = fastsb.gof.check(decay_problem(), y, rng=0)
    assert (found.rejected, found.window.first, found.window.last) == (True, 14, 16)


@pytest.mark.slow
@pytest.mark.parametrize("truth", [TRUTH, [5, 1, 5, 1.2]])
def test_the_model_check_holds_its_size(truth):
    problem, data = decay_problem(), decay_data(truth, 400)
    assert holds_its_size([fastsb.gof.check(problem, y, rng=0).rejected for y in data])


@pytest.mark.slow
def test_the_example(capsys):
    assert execute(["example", "retrieval", "--seed", "1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    ours, once = report["results"]["adaosb"], report["results"]["adaosb, linearised once"]
    length = ours["high"] - ours["low"]
    assert ours["low"] - 2 * length < report["truth"] < ours["high"] + 2 * length
    assert abs(once["low"] - report["truth"]) > 3 * length


@pytest.mark.parametrize("mu", [0, -3])
def test_a_one_sided_test_heeds_a_worse_optimum_on_its_side(mu):
    options = {"alternative": "greater", "method": "osb"}
    pvalue = fastsb.hypothesis_test(MIRROR, [10, 25, 0.5], [0, 1], mu, **options).pvalue
    assert pvalue == pytest.approx(0.15866, abs=1e-4)  # the mirror image is one sigma off
    for level, holds in (0.99 - pvalue, False), (1.01 - pvalue, True):
        limit = fastsb.interval(MIRROR, [10, 25, 0.5], [0, 1], level=level, **options)
        assert (limit.low < mu) == holds


def test_an_outline_is_whole_or_refused():
    def outline(problem, y):
        return fastsb.region(problem, y, np.eye(2), level=0.68, method="osb").outline(8)

    edge = outline(MIRROR, [10, 25, 3])
    assert fastsb.llr(MIRROR, [10, 25, 3], np.eye(2), edge) == pytest.approx(2.2789, rel=1e-3)
    both = fastsb.region(MIRROR, [10, 25, 0.5], np.eye(2), method="osb")
    assert both.contains([10, -5])
    assert "starts disagree" in str(both)
    banana = Forward(lambda x: np.array([x[0], 10 * (x[1] - x[0] ** 2)]), start=[1, 1])
    for given in (MIRROR, [10, 25, 0.5]), (unit_problem(banana, None), [0, 0]):
        with pytest.raises(ValueError, match="several pieces, or bends"):
            outline(*given)


def test_a_joint_test_refuses_values_that_depend_on_each_other():
    problem = Problem(np.eye(3), noise=Poisson(), constraints="nonnegative")
    shares = Functional(lambda x: x / x.sum(axis=-1, keepdims=True))
    with pytest.raises(ValueError, match="needs 2 that do not"):
        fastsb.hypothesis_test(problem, [20, 20, 20], shares, [0.3333] * 3)
    with pytest.raises(ValueError, match="needs 2 that do not"):
        fastsb.null_quantile(problem, [20, 20, 20], shares, level=0.95, draws=1000)
    two = Functional(lambda x: shares.function(x)[..., :2]), fastsb.Ratio(np.eye(3)[:2], [1, 1, 1])
    found = [fastsb.hypothesis_test(problem, [9, 20, 20], h, 0.3, method="osb").pvalue for h in two]
    assert found[0] == pytest.approx(found[1], rel=1e-5)


def test_a_functional_of_the_extended_problem_sees_the_nuisance_parameter():
    nuisances = {"offset": Nuisance([1, 0], value=2, sigma=0.5, bounds=(0, 5))}
    problem = Problem(np.eye(2), noise=Gaussian(sigma=1), constraints=None, nuisances=nuisances)
    last = fastsb.interval(problem.extended, [10, 10, 2], Functional(lambda x: x[-1]), method="osb")
    assert [last.low, last.high] == pytest.approx([2 - 0.979982, 2 + 0.979982])


def test_a_study_notices_an_edit_that_shows_only_near_its_truth(tmp_path):
    def study(forward, h, name):
        problem = unit_problem(Forward(forward, start=[1]), None)
        fastsb.coverage(problem, [300], h, methods=["osb"], trials=2, checkpoint=tmp_path / name)

    def bent(x):
        return x + 0.5 * np.maximum(x - 300, 0) ** 2

    for name, edited in ("f", (bent, Functional(np.copy))), ("h", (np.copy, Functional(bent))):
        study(np.copy, Functional(np.copy), name)
        with pytest.raises(ValueError, match="differs in its functions"):
            study(*edited, name)


def test_a_checkpoint_tells_functions_apart_under_an_equality_and_keeps_off_the_bounds(tmp_path):
    total = ["nonnegative", LinearConstraint([[1, 1]], 100, 100)]
    problem = Problem(np.eye(2), noise=Gaussian(sigma=1), constraints=total)
    first, second = (Functional(lambda x, j=j: math.log(x[j])) for j in (0, 1))
    options = {"methods": ["ssb"], "trials": 2, "checkpoint": tmp_path / "study"}
    fastsb.coverage(problem, [50, 50], first, **options)
    with pytest.raises(ValueError, match="differs in its functions"):
        fastsb.coverage(problem, [50, 50], second, **options)


def test_the_step_that_one_count_lies_on_is_not_hidden_by_a_truth_with_more():
    t, y = np.arange(6.0), [1, 0, 0, 0, 0, 0]
    decay = Forward(lambda x: x[..., :1] * np.exp(-t / x[..., 1:]), start=[2, 2])
    problem = Problem(decay, noise=Poisson(), constraints=Bounds([0, 0.1], [np.inf, 20]))
    # With one count expected, these very data have a chance of 1 / e times the first bin's share.
    least = 1 / np.e / np.exp(-t / 20).sum()
    assert least > 0.06
    assert fastsb.hypothesis_test(problem, y, [0, 1], 20, rng=0).pvalue > least
    assert fastsb.interval(problem, y, [0, 1], rng=0).high == 20


def test_the_hunt_keeps_out_of_the_gap_between_two_pieces():
    truths = fastsb.hunt(square_problem(), [5], [1], level=0.68, rng=0)
    assert all(abs(one.value**2 - 25) < 2.6 for one in truths.values())
