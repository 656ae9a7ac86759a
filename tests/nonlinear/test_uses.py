"""What nonlinear results report, and the studies and checks that take such a model."""

import json
import pickle

import numpy as np
import pytest
from scipy.optimize import Bounds

import fastsb
from fastsb import Forward, Functional, Gaussian, Nuisance, Poisson, Problem
from fastsb.cli import execute
from tests.helpers import SIGMAS, holds_its_size
from tests.nonlinear.problems import decay_data, decay_problem, square_problem

TRUTH, RATE = [5, 0.5, 5, 3], [0, 1, 0, 0]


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
