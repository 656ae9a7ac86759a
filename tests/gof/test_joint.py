"""Several variables: the tensor basis, sub-vectors, and the dependence graph."""

import time
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from fastsb import gof, plot
from fastsb.common import parallel
from tests.helpers import holds_its_size, new_axes

MODEL = {
    "x1": stats.norm(10, 2),
    "x2": lambda x1: stats.norm(15 + (x1 - 10) / 8, np.sqrt(3 - 1 / 16)),
    "x5": lambda x1, x2: stats.norm(
        11 + (4 * (x2 - 15) - 0.5 * (x1 - 10)) / 11.75, np.sqrt(5 - 4 / 11.75)
    ),
    "x3": stats.expon(scale=1 / 0.9),
    "x4": lambda x3: stats.expon(scale=x3),
    "x6": lambda x1, x2, x5: stats.poisson(np.exp(0.03 * x1 + 0.02 * x2 + 0.02 * x5)),
    "x7": stats.cauchy(),
}


def seven_variables(rng, n=5000):
    x1, x2, x5 = rng.multivariate_normal([10, 15, 11], [[4, 0.5, 0], [0.5, 3, 1], [0, 1, 5]], n).T
    x3 = rng.exponential(size=n)
    x6 = rng.poisson(np.exp(0.03 * x1 + 0.02 * x2 + 0.01 * x2**2 + 0.02 * x5))
    return {
        "x1": x1,
        "x2": x2,
        "x3": x3,
        "x4": rng.exponential(x3),
        "x5": x5,
        "x6": x6,
        "x7": rng.standard_t(3, n),
    }


def test_the_table_finds_the_wrong_parts_of_a_seven_variable_model():
    rng = np.random.default_rng(0)
    first = gof.joint_test(seven_variables(rng), MODEL, draws=399, rng=0)
    tests = [first]
    for _ in range(59):
        # The law of the deviances does not depend on the sample, so it is simulated once.
        test = gof.joint_test(seven_variables(rng), MODEL, calibration="chi2", rng=0)
        test = replace(test, _null=first._null)
        tests.append(replace(test, table=[test.subvector(row.variables) for row in test.table]))
    assert len(tests[0].table) == 8
    assert (tests[0].table[0].dof, tests[0].table[0].calibration) == (16383, "simulation")
    for rows in zip(*(test.table for test in tests), strict=True):
        rejected = [row.pvalue <= 0.05 for row in rows]
        wrong = {"x3", "x6", "x7"} & set(rows[0].variables)
        assert np.mean(rejected) > 0.95 if wrong else holds_its_size(rejected)
    with pytest.raises(ValueError, match=r"lacks \['x3'\], on which 'x4' is conditional"):
        tests[0].subvector(["x4", "x7"])


@pytest.mark.slow
@pytest.mark.parametrize("select", [None, "aic"])
def test_four_variables_with_200_points(select):
    model, rng = {name: stats.uniform() for name in "abcd"}, np.random.default_rng(0)
    options = {"select": select, "subvectors": [], "draws": 39}
    samples = rng.random((400, 200, 4))
    assert holds_its_size(
        [gof.joint_test(x, model, rng=i, **options).pvalue <= 0.05 for i, x in enumerate(samples)]
    )
    if select is None:
        limit = [gof.joint_test(x, model, calibration="chi2", **options).pvalue for x in samples]
        assert not holds_its_size(np.less_equal(limit, 0.05))


def test_the_tensor_and_its_density_match_direct_sums():
    rng, orders = np.random.default_rng(0), {"a": 2, "b c": 4, "d": 1}
    u = rng.beta(2, 1.5, (5000, 3))
    model = {
        "a": stats.uniform,
        "b c": stats.uniform(),
        "d": gof.Conditional(lambda b: stats.uniform(0 * b), ["b c"]),
    }
    test = gof.joint_test(u, model, max_order=orders, select=None)

    def scores(values, order):
        j = np.arange(order + 1)
        return np.sqrt(2 * j + 1) * special.eval_legendre(j, 2 * np.reshape(values, (-1, 1)) - 1)

    theta = np.einsum("ni,nj,nk->ijk", *map(scores, u.T, orders.values())) / 5000
    np.testing.assert_allclose(test.theta, theta, atol=1e-13)
    row = test.subvector(["d", "b c"])
    assert (row.dof, row.deviance) == (9, pytest.approx(5000 * (np.sum(theta[0] ** 2) - 1)))
    expected = scores(0.3, 2)[0] @ theta[:, 0] @ scores(0.9, 1)[0]
    assert test.density({"d": 0.9, "a": 0.3}) == pytest.approx(expected)
    assert len(plot.comparison_density(test, ["a", "d"], ax=new_axes()).collections) == 2


def test_the_answers_depend_neither_on_the_workers_nor_on_the_size_of_a_task(monkeypatch):
    x, law = np.random.default_rng(0).random((3000, 2)), stats.uniform()
    options, answers = {"max_order": 3, "calibration": "simulation", "rng": 0}, []
    for workers, operations in [(1, 1), (3, 1e12)]:
        monkeypatch.setattr(parallel, "TASK_OPERATIONS", operations)
        options["workers"] = workers
        joint = gof.joint_test(x, {"a": law, "b": law}, draws=99, **options)
        results = [
            joint,
            gof.smooth_test(x[:, 0], law, draws=99, **options),
            gof.dependence_graph(x[:100], **options),
        ]
        answers.append([*(one.to_json() for one in results), joint._null.deviances.tolist()])
    assert answers[0] == answers[1]


def test_memory_does_not_grow_as_points_times_terms():
    x = np.random.default_rng(0).random((100_000, 4))
    model = dict.fromkeys("abcd", stats.uniform())
    gof.joint_test(x[:9], model, calibration="chi2")
    gof.smooth_test(x[:9, 0], stats.uniform, max_order=1, calibration="chi2")
    tracemalloc.start()
    gof.joint_test(x, model, max_order=5, calibration="chi2")
    gof.smooth_test(x[:, 0], stats.uniform, max_order=200, calibration="chi2")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * x.nbytes


def test_bad_input_is_named_at_once():
    start, law = time.perf_counter(), stats.uniform()
    for sample, model, options, message in [
        (
            np.zeros((9, 9)),
            dict.fromkeys("abcdefghi", law),
            {"max_order": 20},
            "basis is too large",
        ),
        ({"a": [0.1, np.nan]}, {"a": law}, {}, r"sample\['a'\]\[1\] is nan"),
        (np.empty((0, 1)), {"a": law}, {}, "sample is empty"),
        ([[0.1, 2]], {"a": law, "b": lambda a: stats.uniform(a)}, {}, r"b\[0\] = 2 is outside"),
        ([[0.1, 0.2]], {"a": lambda b: law, "b": law}, {}, "comes before it"),
        ({"a": [0.1]}, {"b": law}, {}, "no column 'b'"),
        ([[0.1, 0.2]], {"a": law, "b": lambda a: law}, {"subvectors": [["b"]]}, "lacks"),
    ]:
        with pytest.raises(ValueError, match=message):
            gof.joint_test(sample, model, **options)
    assert time.perf_counter() - start < 5


def test_the_graph_joins_the_dependent_pairs():
    sample = seven_variables(np.random.default_rng(0))
    sample["$x7^2$"] = sample["x7"] ** 2  # uncorrelated with x7
    graph = gof.dependence_graph(sample, level=0.999, rng=0)
    pairs = {"x1 x2", "x2 x5", "x3 x4", "x1 x6", "x2 x6", "x5 x6", "x7 $x7^2$"}
    assert {" ".join(edge) for edge in graph.edges} == pairs
    assert len(plot.dependence_graph(graph, ax=new_axes()).lines) == len(pairs)


def test_a_pair_of_binary_columns_gives_pearsons_statistic():
    table = np.array([[30, 10], [15, 25]])
    sample = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], table.ravel(), axis=0)
    graph = gof.dependence_graph(sample, rng=0)
    assert graph.deviances[0, 1] == pytest.approx(stats.chi2_contingency(table, False).statistic)
    assert graph.draws > 0


def test_independent_columns_are_seldom_joined():
    samples = np.random.default_rng(0).exponential(size=(300, 600, 4))
    assert holds_its_size([bool(gof.dependence_graph(x, rng=0).edges) for x in samples])
