"""Coverage studies, and the hunt."""

import json
import tracemalloc

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import LinearConstraint
from scipy.stats import binomtest, norm

import fastsb
from fastsb.methods.strict_bounds import OSB
from tests.helpers import FALSE_ALARM, unit_problem

THREE_D = fastsb.examples.three_d()


def study(example=THREE_D, **options):
    options = {"h": example.h, "methods": ["osb"], "trials": 200, "level": 0.68, "rng": 0} | options
    return fastsb.coverage(example.problem, example.x, **options)


def agrees(found, rate):
    trials = len(found.low)
    return binomtest(round(found.coverage * trials), trials, rate).pvalue > FALSE_ALARM


@pytest.mark.parametrize(
    ("name", "level", "osb"),
    [("two-d", 0.68, 0.760), ("three-d", 0.68, 0.640), ("three-d", 0.95, 0.9456)],
)
def test_osb_and_the_oracle_cover_as_they_should(name, level, osb):
    found = study(fastsb.examples.load(name), methods=["osb", "oracle"], trials=5000, level=level)
    assert agrees(found["osb"], osb)
    assert agrees(found["oracle"], level)


def test_the_figures_are_those_of_the_intervals():
    found = study(methods=["ssb"], trials=500)["ssb"]
    below, above, empty = np.sum(found.high < -1), np.sum(found.low > -1), np.isnan(found.low)
    assert min(below, above, empty.sum()) > 0
    assert (found.misses_below, found.misses_above) == (below, above)
    hits = 500 - below - above - empty.sum()
    assert found.coverage == hits / 500
    assert found.coverage_ci == pytest.approx(binomtest(hits, 500).proportion_ci(method="exact"))
    lengths = np.where(empty, 0, found.high - found.low)
    assert (found.mean_length, found.median_length) == (lengths.mean(), np.median(lengths))
    assert found.status_counts == {
        "ok": 500 - empty.sum(),
        "unbounded": 0,
        "poor_fit": 0,
        "empty": empty.sum(),
        "failed": 0,
    }


def test_a_trial_depends_only_on_the_seed_and_its_number():
    alone = study(methods=["adaosb"], trials=4, workers=1)["adaosb"]
    together = study(
        methods={"a": "osb", "b": "adaosb", "c": "osb"},
        h=[[0, 0, 1], THREE_D.h],
        trials=6,
        workers=3,
    )
    np.testing.assert_array_equal(together["b"].high[:4, 1], alone.high)
    np.testing.assert_array_equal(together["a"].low, together["c"].low)
    assert together["a"].coverage_ci.shape == (2, 2)
    assert "h[1]: h'x = -1" in str(together)


def test_correlated_noise_and_a_background_are_simulated():
    noise = fastsb.Gaussian(cov=[[4, 1.8, 0], [1.8, 1, 0], [0, 0, 9]])
    problem = fastsb.Problem([[1, 0], [0, 1], [1, 1]], noise=noise, constraints=None, background=7)
    found = fastsb.coverage(problem, [1, 2], [1, -2], methods=["adaosb"], trials=3000, rng=0)
    assert agrees(found["adaosb"], 0.95)


def test_a_truth_a_hair_outside_the_constraints_is_moved_inside():
    problem = unit_problem(np.eye(4), ["nonnegative", LinearConstraint([[1, 1, 1, 0]], 1, 1)])
    x, H = [0.3333333333] * 3 + [-1e-10], [[1, 1, 1, 0], [0, 0, 0, 1]]
    found = fastsb.coverage(problem, x, H, methods=["osb"], trials=50, rng=0)
    assert found.x == pytest.approx(x, abs=1e-7)
    assert found["osb"].coverage[0] == 1
    assert found["osb"].misses_above[1] == np.sum(found["osb"].low[:, 1] > 1e-9) < 50
    with pytest.raises(ValueError, match="does not meet"):
        fastsb.coverage(unit_problem(np.eye(2)), [-5, 1e10], [1, 0], methods=["osb"], trials=1)


def test_a_hunt_at_six_sigma_keeps_its_twins():
    found = fastsb.coverage_hunt(
        unit_problem([[1, 1]]), [3, 4], [1, 0], methods=["ssb"], trials=5, level=1 - 2e-9
    )
    assert list(found) == ["given", "low twin", "high twin"]


class Flaky(OSB):
    def solve(self, observation, *arguments):
        if observation.y[0] > 1:
            raise fastsb.SolverError("gave <up>")
        return super().solve(observation, *arguments)


def test_a_failed_trial_is_counted_and_shown():
    found = study(methods={"<b>flaky</b>": Flaky(), "osb": "osb"})
    flaky, sound = found.values()
    failed = flaky.status == "failed"
    assert 0 < failed.sum() == flaky.status_counts["failed"] == len(flaky.errors)
    assert flaky.coverage == np.mean(~failed & (sound.low <= -1) & (sound.high >= -1))
    assert flaky.mean_length == pytest.approx(sound.lengths[~failed].mean())
    assert f"failed in {failed.sum()} trials" in str(found)
    assert "<b>" not in found._repr_html_()
    assert "<up>" not in found._repr_html_()
    plain = json.loads(found.to_json(), parse_constant=pytest.fail)["methods"]["<b>flaky</b>"]
    assert plain["low"].count(None) == failed.sum()


def test_memory_does_not_grow_with_the_draws(unfolding):
    def peak(trials):
        tracemalloc.start()
        study(unfolding, methods=["adaosb"], trials=trials, workers=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)
    # One trial's draws, if they were kept, would be 4 MB.
    assert peak(6) < peak(2) + 2e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": []}, "methods is empty"),
        ({"methods": ["osb", "OSB"]}, "share a name"),
        ({"methods": ["affine"]}, "needs a pilot"),
        ({"methods": ["adaosb"], "level": 1 - 1e-9}, "too extreme"),
        ({"trials": 0}, "trials must be"),
        ({"trials": 10**9}, "past the limit"),
        ({"client": "tcp://127.0.0.1:1"}, "must be a Dask Client"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        study(**options)


@pytest.mark.parametrize("level", [0.3, 0.68, 0.95])
def test_pratts_bound_is_its_integral(level):
    integral = quad(lambda mu: norm.cdf(norm.ppf(level) - abs(mu - 0.7)), 0, 20, points=[0.7])[0]
    assert fastsb.pratt_bound(unit_problem([[1]]), [0.7], [1], level=level) == pytest.approx(
        integral, rel=1e-3
    )


@pytest.fixture(scope="module")
def hunted(unfolding):
    options = {
        "methods": ["osb", "oracle", fastsb.Affine(unfolding.pilot)],
        "trials": 1000,
        "level": 0.68,
        "rng": 0,
    }
    return fastsb.coverage_hunt(unfolding.problem, unfolding.x, unfolding.h, **options)


def test_the_hunt_finds_the_twins_and_the_bound(hunted, unfolding):
    assert [round(hunted[name].truth) for name in ("low twin", "high twin")] == [2815, 4453]
    assert round(hunted["given"].pratt_bound) == 1446
    for name in ("low twin", "high twin"):
        assert hunted[name].x.min() >= 0
        np.testing.assert_allclose(
            unfolding.problem.K @ hunted[name].x, unfolding.problem.K @ unfolding.x, atol=1e-6
        )


def test_the_hunt_finds_where_osb_fails_and_affine_does_not(hunted):
    assert agrees(hunted["high twin"]["osb"], 0.53)
    assert max(hunted[name]["osb"].coverage_ci[1] for name in ("low peak", "high peak")) < 0.5
    for found in hunted.values():
        assert agrees(found["oracle"], 0.68)
        assert (
            binomtest(round(found["affine"].coverage * 1000), 1000, 0.68, alternative="less").pvalue
            > FALSE_ALARM
        )


def test_a_twins_shared_study_is_the_study_at_that_twin(hunted, unfolding):
    twin = hunted["low twin"]
    direct = fastsb.coverage(
        unfolding.problem, twin.x, unfolding.h, methods=["osb"], trials=1000, level=0.68, rng=0
    )
    assert direct["osb"].coverage == twin["osb"].coverage
    assert direct.pratt_bound == pytest.approx(twin.pratt_bound)


def test_the_hunt_finds_the_peak_of_three_d():
    truths = fastsb.hunt(THREE_D.problem, [2, 2, 2], THREE_D.h, level=0.68, rng=0)
    assert list(truths) == ["given", "low peak", "high peak"]
    assert truths["low peak"].x[:2] == pytest.approx(0, abs=0.3)
    assert truths["low peak"].quantile > 1.08  # osb allows 0.99, and the error is 0.02


def test_the_hunt_takes_several_functionals_and_infinite_twins():
    problem = unit_problem([[1, 1, 0]])
    found = fastsb.coverage_hunt(
        problem,
        [3, 4, 1],
        [[1, 0, 0], [0, 0, 1]],
        methods=["osb", "oracle"],
        trials=20,
        peak_trials=5,
        rng=0,
    )
    assert (found["low twin of h[0]"].truth, found["high twin of h[0]"].truth) == pytest.approx(
        (0, 7)
    )
    assert {s.trials for name, s in found.items() if "peak" in name} == {5}
    assert "high twin of h[1]" not in found
    assert found["given"].pratt_bound[1] == found["given"]["osb"].mean_length[1] == np.inf


@pytest.mark.slow
def test_the_uniform_recipe_undercovers_at_a_truth_that_the_hunt_finds(unfolding):
    problem, h = unfolding.problem, unfolding.h
    x = fastsb.hunt(problem, unfolding.x, h, level=0.68, rng=0)["high peak"].x
    methods = [fastsb.AdaOSB(calibration="uniform")]
    found = fastsb.coverage(problem, x, h, methods=methods, trials=30, level=0.68, rng=0)
    print(found)
    hits = round(found["adaosb-uniform"].coverage * 30)
    assert found["adaosb-uniform"].status_counts["failed"] == 0
    assert binomtest(hits, 30, 0.68, alternative="less").pvalue < FALSE_ALARM
