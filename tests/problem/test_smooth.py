"""`Smooth`: its rows, its refusals, and what results say of it."""

import pickle
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from scipy.stats import chi2, norm

import fastsb
from fastsb import Smooth
from fastsb.calibration.toys import Toys
from fastsb.common import Pool
from fastsb.constraints.smooth import smooth_rows
from tests.helpers import FALSE_ALARM, SIGMAS, ends, hits, many_intervals, unit_problem


def by_cvxpy(K, y, h, reference, step, bend):
    x = cp.Variable(reference.size, nonneg=True)
    rho, rules = cp.multiply(x, 1 / reference.ravel()), []
    places = np.arange(reference.size).reshape(reference.shape)
    for axis, (F, C) in enumerate(zip(step, bend, strict=True)):
        for line in np.moveaxis(places, axis, -1).reshape(-1, places.shape[axis]):
            r = rho[line]
            rules += [r[1:] <= F * r[:-1], r[:-1] <= F * r[1:]] if F else []
            rules += [cp.abs(r[:-2] - 2 * r[1:-1] + r[2:]) <= C * r[1:-1]] if C is not None else []
    misfit = cp.sum_squares(y - K @ x)
    rules.append(misfit <= cp.Problem(cp.Minimize(misfit), rules).solve() + chi2.ppf(0.95, 1))
    return [cp.Problem(goal(h @ x), rules).solve() for goal in (cp.Minimize, cp.Maximize)]


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize(
    ("shape", "step", "bend"),
    [
        ((12,), [1.3], [None]),
        ((12,), [None], [0.1]),
        ((12,), [1], [None]),
        ((12,), [2], [0]),
        ((4, 5), [1.2, 2], [None, 0.3]),
        ((4, 5), [None, 1.1], [None, None]),
        ((3, 4, 2), [1.5, 1.1, 1.3], [0.2, None, None]),
    ],
)
def test_the_ends_are_those_of_the_definition(shape, step, bend):
    rng = np.random.default_rng(0)
    reference = rng.uniform(5, 50, shape)
    K, h = rng.random((5, reference.size)), rng.random(reference.size) < 0.3
    y = K @ reference.ravel() + rng.normal(size=5)
    problem = unit_problem(K, Smooth(1e6 * reference, step=step, bend=bend))
    found = fastsb.interval(problem, y, h, method="osb")
    assert ends(found) == pytest.approx(by_cvxpy(K, y, h, reference, step, bend), rel=1e-5)


def test_the_fits_start_off_every_row():
    feasible = unit_problem(
        np.eye(12), Smooth(np.geomspace(1, 1e-3, 12).reshape(3, 4), step=1.1)
    )._model.feasible
    assert np.all(feasible.region.rows @ feasible.start > feasible.region.row_lower)


def test_a_bend_alone_keeps_the_outer_bins_from_being_negative():
    problem = unit_problem([[0, 1, 1]], Smooth(bend=0.1))
    assert fastsb.interval(problem, [100], [1, 0, 0], method="osb").low == 0


def test_it_keeps_to_its_own_unknowns_beside_nuisances():
    size = {"size": fastsb.Nuisance([10.0], value=0, sigma=1, bounds=(-9, 9))}
    stated = {"noise": fastsb.Gaussian(sigma=1e-3), "nuisances": size}
    problem = fastsb.Problem([[1, 1]], constraints=Smooth(step=3), **stated)
    total = 400 + np.array([-10, 10]) * norm.ppf(0.975)
    found = fastsb.interval(problem, [400], [1, 0], method="osb")
    assert ends(found) == pytest.approx(total * [0.25, 0.75])
    part = unit_problem([[1, 0, 1], [0, 1, 0]], Smooth([1, 4], step=1, unknowns=[2, 0]))
    assert fastsb.interval(part, [50, -7], [1, 0, 0], method="osb").fit == pytest.approx(
        [40, -7, 10]
    )


@pytest.mark.parametrize("bound", [{"step": 1.0}, {"bend": 0.0}])
def test_the_errors_of_a_reference_seldom_put_the_truth_outside(bound):
    """The truth lies on every bound, so each row fails as often as three sigma are passed."""
    p, rng = 2000, np.random.default_rng(0)
    counts = rng.poisson(5000, (10, p))
    misses = [
        smooth_rows(Smooth(one, errors=np.sqrt(one), **bound), p)[0].sum(axis=1) < 0
        for one in counts
    ]
    expected = np.size(misses) * norm.sf(3)
    assert abs(np.sum(misses) - expected) < SIGMAS * np.sqrt(2 * expected)  # neighbours correlate


def test_an_empty_bin_with_an_error_is_left_free():
    smooth = Smooth([5, 5, 0, -1], step=1, errors=[0, 0, 1, 1])
    found = fastsb.interval(unit_problem([[1, 1, 0, 0]], smooth), [80], np.eye(4), method="osb")
    assert found.high[:2] == pytest.approx(40.98, abs=0.01)
    assert ends(found)[2:].tolist() == [[0, np.inf]] * 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "needs a bound"),
        ({"step": [None]}, "needs a bound"),
        ({"step": 0.1}, "step must be at least 1, not 0.1; for 10%"),
        ({"bend": -1}, "bend must be at least 0"),
        ({"step": np.nan}, "step is nan"),
        ({"step": [2, 2]}, "step has 2 entries"),
        ({"step": 2, "reference": [1, 0, 1]}, r"reference\[1\] is 0, but Smooth divides"),
        ({"step": 2, "reference": (1, 1, -2)}, r"reference\[2\] is -2"),
        ({"step": 2, "reference": [1, 1]}, "has 2 bins, but x has 3"),
        ({"step": 2, "reference": np.ones((1, 1, 1, 3))}, "but has shape"),
        ({"step": 2, "reference": [1, 1, 1], "errors": [1, 1]}, "errors has shape"),
        ({"step": 2, "unknowns": [0, 0]}, "twice"),
        ({"step": 2, "unknowns": [0, 3]}, "lie below 3"),
        ({"bend": 2, "unknowns": [0, 1]}, "links no bins"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        unit_problem(np.eye(3), Smooth(**arguments))


def test_every_result_states_it():
    problem, given = unit_problem(np.eye(2), Smooth([1, 2], step=1.5)), ([10, 20], [1, 0])
    words = "the spectrum's ratio to the reference changes by at most a factor of 1.5"
    for result in (
        fastsb.interval(problem, *given, method="osb"),
        fastsb.hypothesis_test(problem, *given, 9, method="osb"),
        fastsb.confidence_curve(problem, *given, [9], method="osb"),
        fastsb.region(problem, given[0], np.eye(2), method="osb"),
    ):
        assert words in str(result)
        assert words in result.to_dict()["assumptions"][0]
    with pytest.warns(fastsb.PoorFitWarning, match=f"It may be false that {words}"):
        assert fastsb.interval(problem, [30, 0], [1, 0], rng=0).status == "poor_fit"


def test_it_survives_saving_pickling_and_checkpoints(tmp_path):
    def problem(step):
        smooth = Smooth([[1, 2], [3, 4]], step=(step, None), errors=np.full((2, 2), 0.01))
        return unit_problem(np.ones((1, 4)), smooth)

    problem(2).save(tmp_path / "problem.json")
    copies = [
        problem(2),
        fastsb.load(tmp_path / "problem.json"),
        pickle.loads(pickle.dumps(problem(2))),
    ]
    assert (
        len(
            {fastsb.interval(one, [99], np.eye(4), method="osb", rng=0).to_json() for one in copies}
        )
        == 1
    )
    study = {"x": [1, 2, 3, 4], "h": [1, 0, 0, 0], "methods": "osb", "trials": 2, "rng": 0}
    for one in copies:
        fastsb.coverage(one, checkpoint=tmp_path / "study", **study)
    with pytest.raises(ValueError, match="differs in its problem"):
        fastsb.coverage(problem(3), checkpoint=tmp_path / "study", **study)


@pytest.mark.parametrize(("shape", "bound"), [*product([(60,), (8, 7)], ["step", "bend"])])
def test_its_rough_toys_are_those_of_the_exact_solver(shape, bound):
    """With dense nuisances, which make the solver eliminate the short rows first."""

    rng, p = np.random.default_rng(0), np.prod(shape)
    K = norm.pdf(np.arange(0, p, 2)[:, None], np.arange(p), 3) + 1e-3
    x = np.geomspace(1e4, 30, p)
    effects = 0.01 * (K @ x) * np.cos(np.outer(np.arange(20), np.arange(len(K))) / 9)
    nuisances = {str(i): fastsb.Nuisance(one, value=0, sigma=1) for i, one in enumerate(effects)}
    smooth = Smooth(x.reshape(shape), **{bound: {"step": 1.1, "bend": 0.05}[bound]})
    model = fastsb.Problem(
        K, noise=fastsb.Poisson(), constraints=smooth, nuisances=nuisances
    )._model
    (h,), _ = model.functionals(1.0 * (np.arange(model.unknowns) // 6 == 2)[None])
    y = np.append(rng.poisson(K @ x), np.zeros(20))
    z = model.observe(y, Pool(1)).endpoint(h, 1.0, 2.0).fit.x
    normals = rng.normal(size=(64, model.normals_per_toy))
    rough, exact = (Toys(model, h, Pool(1), gap).null(z)(normals).llr for gap in (0.03, 0.0))
    kept = model.lockstep._program.plan.order[: len(model.lockstep._program.plan.graph.first)]
    assert np.isin(np.arange(p), kept).all()
    assert not np.isin(np.arange(p, p + 20), kept).any()
    assert 0 < np.abs(rough - exact).max() <= 0.03


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")
def test_the_published_problem_with_a_true_and_a_false_step(unfolding80):
    """Against the pilot, the truth has a step of 1.69."""
    given, found = unfolding80, {}
    for step in (2, 1.3):
        problem = unit_problem(given["K"], Smooth(given["x_ansatz"], step=step))
        results = many_intervals(problem, given["y"], given["h"], level=0.68)
        length = np.mean([one.high - one.low for one in results])
        found[step] = length, hits(results, given["h"] @ given["x_true"]) / len(results)
        rejected = np.mean([one.poor_fit for one in results])
        print(
            "step {}: length {:.0f}, coverage {:.3f}, poor_fit {:.3f}".format(
                step, *found[step], rejected
            )
        )
    assert found[2][0] <= 800
    assert found[2][1] >= 0.68 - norm.isf(FALSE_ALARM) * np.sqrt(0.68 * 0.32 / len(given["y"]))
