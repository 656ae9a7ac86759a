"""`hep.unfold`: conventions, binning, noise and uncertainties."""

import json

import hist
import numpy as np
import pytest
import uproot
from scipy import stats
from scipy.optimize import Bounds, LinearConstraint

import fastsb
from fastsb.hep import Histogram, closure, unfold
from fastsb.hep.analysis import Analysis
from fastsb.hep.inputs import Measurement
from tests.helpers import ends
from tests.hep.histograms import CONTENTS, COUNTS, EDGES, TRUTH, TWO_AXES, Y, by_hand, filled, same

K = COUNTS / TRUTH
Z = stats.norm.isf(0.025)
EXACT = {"method": "osb", "response_error": False}


def test_every_kind_of_histogram_gives_the_same_answer(tmp_path):
    with uproot.recreate(tmp_path / "in.root") as file:
        file["y"], file["R"], file["T"] = filled(Y), filled(COUNTS), filled(TRUTH)
    with uproot.open(tmp_path / "in.root") as file:
        from_root = file["y"], file["R"], file["T"]
    edges = np.array(EDGES)
    no_overflow = hist.Hist(hist.axis.Variable(EDGES, overflow=False), data=Y)
    for y, response, truth in [
        from_root,
        (no_overflow, filled(COUNTS), TRUTH.tolist()),
        ((Y, edges), (COUNTS, edges, edges), (TRUTH, edges)),
        (Histogram(Y), Histogram(COUNTS, [None, EDGES]), TRUTH.astype(np.float32)),
    ]:
        result = unfold(y, response, truth_axis=1, truth=truth, **EXACT)
        same(result, by_hand(K, Y, np.eye(3)))
        assert (result.edges.tolist(), result.noise) == (EDGES, "poisson")
    same(unfold(Y, COUNTS.T, truth_axis=0, truth=TRUTH, **EXACT), by_hand(K, Y, np.eye(3)))


def test_misses_in_the_measured_flow_bins_set_the_efficiency():
    cells = np.pad(COUNTS, 1)
    cells[0, 1:-1] = cells[-1, 1:-1] = (TRUTH - COUNTS.sum(axis=0)) / 2
    data = filled([7, *Y, 0], EDGES, flow=True)
    result = unfold(data, filled(cells, flow=True), truth_axis=1, **EXACT)
    same(result, by_hand(K, Y, np.eye(3)))
    assert "The flow bins of data hold 7" in repr(result)


def test_true_flow_bins_are_unknowns_and_can_be_asked_for():
    cells = np.pad(COUNTS, 1)
    cells[3:, 4] = 60, 40
    response, wider = filled(cells, flow=True), np.column_stack([K, [0, 0, 0.6]])
    result = unfold(Y, response, truth_axis=1, truth=TRUTH, bins=[0, 2, 4, np.inf], **EXACT)
    same(result, by_hand(wider, Y, [[1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]))
    assert "true flow bins" in repr(result)
    options = {"truth": TRUTH, "cov": np.eye(3), "constraints": None, "true_flow": "fakes", **EXACT}
    result = unfold(2 * cells[1:-1].sum(axis=1), response, truth_axis=1, **options)
    np.testing.assert_allclose((result.low + result.high) / 2, 2 * TRUTH)


def test_fakes_keep_their_share_of_the_signal():
    measured = COUNTS.sum(axis=1) + np.array([200, 0, 50])
    options = {"truth": TRUTH, "measured": measured, "cov": np.eye(3), "constraints": None}
    result = unfold(2 * measured, COUNTS, truth_axis=1, **options)
    np.testing.assert_allclose((result.low + result.high) / 2, 2 * TRUTH)


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 2)])
def test_several_dimensions_whole_or_unrolled(shape):
    rng, size = np.random.default_rng(0), np.prod(shape)
    unrolled = 500 * np.eye(size) + rng.integers(0, 20, (size, size))
    whole, axes = unrolled.reshape(2 * shape, order="F"), [np.arange(n + 1.0) for n in shape]
    x = 100.0 * rng.integers(1, 9, shape)
    truth = np.full(shape, 1000.0)
    y = np.tensordot(whole / 1000, x, len(shape))
    options = {"truth": filled(truth, *axes), "cov": np.eye(size), "constraints": None, **EXACT}
    swapped = unrolled.T.reshape(2 * shape, order="F")
    for response, axis in [(filled(whole, *axes, *axes), 1), (swapped, 0), (unrolled, 1)]:
        result = unfold(filled(y, *axes), response, truth_axis=axis, **options)
        np.testing.assert_allclose((result.low + result.high) / 2, x)
    result = unfold(y, whole, truth_axis=1, bins=[None, [0, 2], 1][: len(shape)], **options)
    summed = x[:, :2].reshape(2, -1).sum(axis=1)
    np.testing.assert_allclose((result.low + result.high).ravel() / 2, summed)
    assert result.edges[1].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("shape", "density", "forbidden"),
    [
        ("decreasing", lambda t: 5 - t, lambda t: t),
        ("increasing", lambda t: t, lambda t: 5 - t),
        ("convex", lambda t: 5 - t, lambda t: 20 - t * t),
    ],
)
@pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")  # of the forbidden shape
def test_shapes_act_on_the_density(shape, density, forbidden):
    edges = np.array([0, 0.1, 1, 1.2, 4])

    def s2(f):
        # Simpson's rule is exact for these.
        y = np.diff(edges) * (f(edges[:-1]) + 4 * f((edges[1:] + edges[:-1]) / 2) + f(edges[1:]))
        response, cov = Histogram(np.eye(4), [edges, edges]), 1e-4 * np.eye(4)
        return unfold(y, response, truth_axis=1, cov=cov, constraints=shape, **EXACT).s2

    assert s2(density) < 1e-9
    assert s2(forbidden) > 10


def test_a_shape_along_one_of_two_axes():
    y, response = np.array([[5.0, 9], [3, 7]]), np.eye(4).reshape(2, 2, 2, 2)
    options = {"truth_axis": 1, "cov": np.eye(4), **EXACT}
    assert unfold(y, response, constraints="decreasing:0", **options).s2 < 1e-9
    assert unfold(y, response, constraints="decreasing:1", **options).s2 == pytest.approx(16)
    with pytest.raises(ValueError, match="name one"):
        unfold(y, response, constraints="decreasing", **options)


def test_a_covariance_and_no_constraints_match_matrix_inversion():
    cov, inverse = np.diag(Y) + 0.01 * np.outer(Y, Y), np.linalg.inv(K)
    result = unfold(Y, COUNTS, truth_axis=1, truth=TRUTH, cov=cov, constraints=None, **EXACT)
    errors = np.sqrt(np.diag(inverse @ cov @ inverse.T))
    same(result, (inverse @ Y)[:, None] + Z * np.outer(errors, [-1, 1]))


def test_weighted_data_get_gaussian_noise_and_every_source_adds_variance():
    background, shifted = np.array([30.0, 20, 10]), COUNTS * [[1.02], [1], [0.98]]  # no zigzag
    y = (scale := 0.4) * COUNTS.sum(axis=1) + background
    result = unfold(
        filled(y, variances=2 * y),
        filled(COUNTS, variances=0.5 * COUNTS),
        truth_axis=1,
        truth=TRUTH,
        backgrounds={"cosmics": filled(background, variances=0.1 * background)},
        background_errors={"cosmics": 0.2},
        shifts={"scale": shifted},
        constraints=None,
    )
    shift, inverse = scale * (shifted - COUNTS).sum(axis=1), np.linalg.inv(K)
    cov = np.diag(2 * y + 0.1 * background + 0.5 * scale**2 * COUNTS.sum(axis=1))
    cov -= 0.5 * scale**2 * K @ COUNTS.T
    cov += 0.04 * np.outer(background, background) + np.outer(shift, shift)
    errors = np.sqrt(np.diag(inverse @ cov @ inverse.T))
    same(result, (inverse @ (y - background))[:, None] + Z * np.outer(errors, [-1, 1]))
    assert result.noise == "gaussian"
    assert {source.name: source.treatment for source in result.sources} == {
        "data": "exact",
        "background cosmics": "exact",
        "statistics of the shifts": "approximate",
        "statistics of cosmics": "approximate",
        "statistics of the response": "approximate",
        "shift scale": "approximate",
        "shape within true bins": "approximate",
    }


def test_nuisances_stand_beside_the_counts():
    background, shifted = np.array([30.0, 20, 10]), COUNTS * [[1.02], [1], [0.97]]
    options = {"backgrounds": {"b": background}, "background_errors": 0.5, "shifts": {"s": shifted}}
    y = (scale := 0.4) * COUNTS.sum(axis=1) + background
    result = unfold(y, filled(COUNTS), truth_axis=1, truth=TRUTH, **EXACT, **options)
    effects = np.column_stack([background, scale * (shifted - COUNTS).sum(axis=1)])
    expected = by_hand(
        np.block([[K, effects], [np.zeros((2, 3)), np.eye(2)]]),
        [*y, 1, 0],
        np.eye(3, 5),
        Bounds([0, 0, 0, 0, -np.inf]),
        auxiliary=fastsb.Gaussian(sigma=[0.5, 1]),
    )
    same(result, expected)


def test_nuisances_are_sized_at_the_data_when_the_simulation_has_another_shape():
    y, P = [80_000, 800], filled(0.8 * np.eye(2), [0, 1, 2], [0, 1, 2])
    options = {"truth": [1, 1], "shifts": {"efficiency": 0.88 * np.eye(2)}, "method": "osb"}
    result = unfold(y, P, truth_axis=1, **options)
    assert ends(result)[0] == pytest.approx(1e5 * (1 + 0.1 * Z * np.array([-1, 1])), rel=1e-3)
    assert result.sources[1].treatment == "left out"  # probabilities are not their own variances


def test_a_shift_of_the_fakes_counts():
    cells, more = np.pad(COUNTS, 1), np.pad(COUNTS, 1)
    cells[3, 4], more[3, 4] = 100, 300
    options = {"truth": TRUTH, "true_flow": "fakes", "cov": np.eye(3), "response_error": False}
    options |= {"shifts": {"feed": filled(more, flow=True)}, "method": "osb"}
    result = unfold(cells[1:-1].sum(axis=1), filled(cells, flow=True), truth_axis=1, **options)
    np.testing.assert_allclose(np.diag(result.problem.noise.cov), [1, 1, 1 + 200**2])


def test_categories_must_agree_and_are_named():
    data = hist.Hist(hist.axis.StrCategory(["mu", "e"]), data=[100.0, 900])
    flavours = [hist.axis.StrCategory(["e", "mu"]) for _ in range(2)]
    response = hist.Hist(*flavours, data=1000 * np.eye(2))
    with pytest.raises(ValueError, match=r"the categories \['mu', 'e'\], but"):
        unfold(data, response, truth_axis=1)
    assert "categories e, mu" in repr(unfold([900, 100], response, truth_axis=1, method="osb"))


def test_histograms_that_only_repeat_their_values_as_variances():
    cov, background = np.diag(Y) - 3, [40.5, 30.5, 20.5]
    options = {"truth_axis": 1, "method": "osb"}
    expected = unfold(Y, COUNTS, cov=cov, backgrounds={"b": background}, **options)
    same(
        unfold(Y, COUNTS, cov=filled(cov), backgrounds={"b": filled(background)}, **options),
        ends(expected),
    )


def test_an_empty_true_bin_is_unbounded_and_named():
    result = unfold([350, 125, 225], filled(COUNTS * [1, 0, 1]), truth_axis=1, method="osb")
    assert result.status.tolist() == ["ok", "unbounded", "ok"]
    assert result.empty_bins.tolist() == [1]
    assert "true bin [1, 2)" in repr(result)


def test_simultaneous_intervals_share_the_level():
    options = {"truth_axis": 1, "cov": np.diag(Y), "constraints": None}
    together = unfold(Y, COUNTS, simultaneous=True, level=0.85, **options)
    same(together, ends(alone := unfold(Y, COUNTS, level=0.95, **options)))
    assert "level 0.85, simultaneous" in repr(together)
    assert "one at a time" in repr(alone)
    assert json.loads(together.to_json())["simultaneous"] is True


@pytest.mark.parametrize("method", ["adaosb", "osb", "ssb"])
def test_a_poor_fit_warns(method):
    with pytest.warns(fastsb.PoorFitWarning, match="for 2 bins") as caught:
        unfold([500, 5], [[1], [1]], truth_axis=1, level=0.68, method=method, rng=0)
    assert caught[0].filename == __file__


def test_too_few_rows_for_sps_warn():
    with pytest.warns(fastsb.UnboundedWarning) as caught:
        unfold(Y, COUNTS, truth_axis=1, cov=np.diag(Y), constraints=None, method="sps", rng=0)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "parts", [[[20, 15], [0.4, -0.1]], [[20.4, 0.3], [0, -0.1], [0, -0.2]], [[-1, 0], [3, 2]]]
)
def test_only_the_sum_of_the_backgrounds_need_be_positive(parts):
    options = {"data": [500, 300], "response": COUNTS[:2, :2], "truth_axis": 1, "method": "osb"}
    whole = unfold(backgrounds={"all": np.sum(parts, axis=0).round(9)}, **options)
    same(unfold(backgrounds=dict(zip("abc", parts, strict=False)), **options), ends(whole))


def test_readings_come_first_in_the_notes():
    analysis = Analysis(None, COUNTS, truth_axis=1)
    analysis.inputs.readings = ("response.csv: a matrix",)
    notes = analysis.build(
        Measurement(Y, np.diag(Y), "Gaussian", ("cov.csv: a matrix",))
    ).model.notes
    assert notes[:2] == ("response.csv: a matrix", "cov.csv: a matrix")
    assert "efficiency is 1" in notes[2]


def test_a_result_has_one_order_of_bins():
    result = unfold(1000 * CONTENTS, **TWO_AXES)
    np.testing.assert_array_equal(ends(result).reshape(6, 2), ends(result.intervals))
    np.testing.assert_allclose(result.H @ result.intervals.fit, 1000 * CONTENTS.ravel(), rtol=1e-6)
    np.testing.assert_allclose(result.simulation, 3500)
    again = fastsb.interval(result.problem, result.y, result.H, method="osb")
    np.testing.assert_allclose(again.low, result.low.ravel())
    stored = json.loads(result.to_json())
    assert np.ravel(stored["high"]).tolist() == stored["intervals"]["high"]

    test = closure(reweight=CONTENTS, trials=30, level=0.5, rng=0, **TWO_AXES)
    np.testing.assert_allclose(test.truth, 100 * CONTENTS)
    np.testing.assert_array_equal(test.coverage.ravel(), test.study["osb"].covered.mean(axis=0))
    np.testing.assert_allclose(test.study["osb"].low.mean(axis=0), test.truth.ravel(), rtol=0.15)

    kept = np.array([[1, 1, 0], [0, 1, 1]])
    result = unfold(1000 * kept, **TWO_AXES | {"response": TWO_AXES["response"] * kept})
    assert result.empty_bins.tolist() == [[0, 2], [1, 0]]
    assert "bin[0, 2], bin[1, 0]" in repr(result)


def test_constraint_rows_take_the_true_bins_with_the_first_axis_fastest():
    second = LinearConstraint(np.eye(6)[1], 3990, 4010)
    result = unfold(1000 * CONTENTS, constraints=second, **TWO_AXES)
    np.testing.assert_allclose(ends(result)[1, 0], [3990, 4010])


def weighted_without_variances(*axes):
    histogram = hist.Hist(*(hist.axis.Variable(edges) for edges in axes))
    return histogram.fill(*[[0.5, 1.5, 3]] * len(axes), weight=[2.5, 3, 4])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": None}, "data is None"),
        ({"truth_axis": "x"}, "truth_axis must be 0"),
        ({"data": filled(Y, [0, 1, 2.5, 4])}, "data has an edge at 2.5 where the measured side"),
        ({"truth": filled(TRUTH, [0, 1, 2, 5])}, "truth has an edge at 5"),
        ({"data": Y[:2]}, "data has 2 bins, but the measured side of response has 3"),
        ({"bins": [0, 1.3, 3.5]}, r"1.3 \(nearest 1\), 3.5 \(nearest 4\)"),
        ({"bins": 2}, "does not divide the 3 true bins"),
        ({"bins": [2, 0]}, "edges that increase"),
        ({"data": [3, -1, 2]}, r"data has -1 in bin\[1\], which is not a count"),
        ({"data": filled([3, 1.5, 2])}, r"data has 1.5 in bin \[1, 2\), which is not a count"),
        ({"data": weighted_without_variances(EDGES)}, "variances of data are unknown"),
        ({"response": weighted_without_variances(EDGES, EDGES)}, "kept no variances"),
        (
            {"data": filled([0.5, 0, 2], variances=[1, 0, 1])},
            r"variance 0 in measured bin \[1, 2\)",
        ),
        ({"response": COUNTS - 1}, r"negative entry -1 for true bin\[2\] and measured bin\[0\]"),
        (
            {"response": COUNTS * [[1], [0], [1]], "response_error": False},
            r"events in measured bin\[1\], where the response",
        ),
        ({"truth": TRUTH / 2}, r"holds 800 events from true bin \[0, 1\), but truth has only 500"),
        ({"measured": Y}, "measured has 380 events"),
        ({"backgrounds": [Y]}, "backgrounds must be a dict"),
        ({"backgrounds": {"a": -Y}}, r"backgrounds\['a'\] is negative"),
        ({"backgrounds": {"a": Y, "b": -2 * Y}}, r"'a'\] \+ backgrounds\['b'\] is negative"),
        ({"backgrounds": {"a": Y}, "background_errors": {"b": 0.1}}, "names 'b'"),
        ({"backgrounds": {"a": Y}, "background_errors": 10}, "for 10% write 0.1"),
        ({"shifts": {"up": COUNTS[:, :2]}}, r"shifts\['up'\] has 2 bins"),
        ({"shifts": {"efficiency": 1.1 * COUNTS}}, "same probabilities as the response"),
        ({"shifts": {"both": (COUNTS, COUNTS)}}, "is a pair: name its sides"),
        ({"response": K}, "If those are efficiencies"),
        (
            {
                "response": filled(
                    np.pad(COUNTS, ((1, 1), (1, 1)), "edge") * [[0], [1], [1], [1], [0]], flow=True
                ),
                "truth": TRUTH,
                "bins": [0, np.inf],
            },
            "pass it with its flow bins",
        ),
        ({"cov": filled(np.eye(3), *[[5, 7, 9, 11]] * 2)}, "cov has an edge at 5"),
        (
            {"response": COUNTS, "backgrounds": {"a": filled(Y), "b": filled(Y, [0, 1, 2, 3])}},
            "has an edge at 3",
        ),
        ({"cov": np.eye(2)}, "cov has shape"),
        ({"cov": np.ones((3, 3))}, "cov is singular"),
        ({"method": fastsb.PO(TRUTH)}, "needs Gaussian noise"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        unfold(**{"data": Y, "response": filled(COUNTS), "truth_axis": 1} | change)


def test_negative_weights_are_fine_with_gaussian_noise():
    options = {"cov": np.eye(3), "constraints": None, "shape_error": False}
    result = unfold(Y, COUNTS - 1, truth_axis=1, truth=TRUTH, **options)
    np.testing.assert_allclose(
        (result.low + result.high) / 2, np.linalg.solve((COUNTS - 1) / TRUTH, Y)
    )


@pytest.mark.parametrize("cov", [None, np.diag([380.0, 420, 260, 90])], ids=["counts", "gaussian"])
def test_a_backgrounds_parameter_is_reported_in_standard_deviations(cov):
    given = {"backgrounds": {"top": [0, 0, 0, 80]}, "background_errors": 0.25, "truth": TRUTH}
    response = np.vstack([COUNTS, np.zeros(3)])
    result = unfold([*Y, 90], response, truth_axis=1, cov=cov, **given, **EXACT)
    # Ten events too many, shared between a variance of 90 and one of 400.
    assert result.intervals.nuisances == {"background top": pytest.approx(200 / 490, abs=2e-3)}
