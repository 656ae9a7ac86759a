"""The smooth test of one variable."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, special, stats

from fastsb import gof, plot
from fastsb.cli import execute
from fastsb.gof.corrected import SmoothModel
from fastsb.gof.laws import binned_cells
from tests.helpers import FALSE_ALARM, holds_its_size, new_axes, shared


def test_the_fermi_lat_values():
    free, signal, background = (
        np.loadtxt(shared("fermi_lat") / f"{name}.txt", usecols=1)
        for name in ("source_free", "signal", "background")
    )
    b = 1.3590681192
    law = SimpleNamespace(cdf=lambda x: (1 - x**-b) / (1 - 35**-b))
    first = gof.smooth_test(free, law, max_order=4)
    np.testing.assert_allclose(first.theta, [0.026844, -0.066858, 0.026236, -0.044753], atol=1e-6)
    assert (first.deviance, first.pvalue) == (
        pytest.approx(277.097, abs=1e-3),
        pytest.approx(9.4e-59, rel=0.01, abs=0),
    )
    second = gof.smooth_test(signal, first.model, max_order=6, select=None)
    assert (second.deviance, second.sigma) == pytest.approx((28.091, 3.745), abs=1e-3)
    for order in range(1, 21):
        options = {"max_order": order, "select": None, "calibration": "chi2"}
        assert gof.smooth_test(background, first.model, **options).pvalue > 0.2


@pytest.mark.parametrize(
    ("order", "expected"),
    [(2, (4.965, 2.687)), (4, (8.623, 2.861)), (6, (12.250, 2.972)), (10, (19.498, 3.117))],
)
def test_the_tube_constants(order, expected):
    assert gof.tube(order) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("size", [1, 7, 513, 300_001])
def test_the_coefficients_are_means_of_legendre_polynomials(size):
    x = np.random.default_rng(0).normal(size=size)
    j = np.arange(1, 10)[:, None]
    expected = np.mean(
        np.sqrt(2 * j + 1) * special.eval_legendre(j, 2 * special.ndtr(x) - 1), axis=1
    )
    for dist in (stats.norm, stats.Normal()):
        found = gof.smooth_test(x, dist, max_order=9, select="bic", draws=19, rng=0)
        np.testing.assert_allclose(found.theta, expected, atol=1e-12)
    assert found.selected.tolist() == (size * expected**2 > np.log(size)).tolist()


def test_all_the_discrete_scores_give_pearsons_statistic():
    counts, law = np.array([12, 30, 41, 9, 8]), stats.binom(4, 0.45)
    pearson = stats.chisquare(counts, 100 * law.pmf(range(5))).statistic
    for sample, dist, options in [
        (np.repeat(np.arange(5), counts), law, {}),
        (
            np.repeat(np.arange(5) / 4, counts),
            stats.rv_discrete(values=(np.arange(5) / 4, law.pmf(range(5)))),
            {},
        ),
        (counts, law, {"edges": [0, 1, 2, 3, 4, 5]}),
        (counts, 7 * law.pmf(range(5)), {}),
    ]:
        found = gof.smooth_test(sample, dist, max_order=9, select=None, rng=0, **options)
        assert (found.deviance, len(found.theta)) == (pytest.approx(pearson), 4)


STEPS = SimpleNamespace(cdf=stats.poisson(2).cdf)
EDGES = np.array([-np.inf, -2, -1, 0, 0.5, 1, 2, 3])


@pytest.mark.parametrize("select", [None, "aic"])
@pytest.mark.parametrize(
    ("truth", "size", "dist", "options"),
    [
        (stats.norm(), 500, None, {}),
        (stats.norm(), 15, None, {}),
        (stats.poisson(2), 60, None, {}),
        (stats.poisson(2), 200, STEPS, {}),
        (stats.norm(), 80, None, {"edges": EDGES}),
    ],
    ids=["continuous", "few", "discrete", "bare steps", "binned"],
)
def test_a_true_model_is_rejected_no_more_than_the_level_allows(truth, size, dist, options, select):
    samples, u = truth.rvs((400, size), np.random.default_rng(0)), np.linspace(0, 1, 200)
    pvalues, left_the_band = [], []
    for i, x in enumerate(samples):
        x = np.histogram(x, EDGES)[0] if options else x
        test = gof.smooth_test(
            x, dist or truth, max_order=6, select=select, draws=99, rng=i, **options
        )
        pvalues.append(test.pvalue)
        left_the_band.append(np.any(np.abs(test.density(u) - 1) > test.bands(u)[1] - 1 + 1e-9))
    assert holds_its_size(np.less_equal(pvalues, 0.05))
    assert holds_its_size(left_the_band)
    assert min(pvalues) < 0.05


CENSORED = SimpleNamespace(cdf=lambda x: np.where(x < 1, special.ndtr(x), 1.0), pdf=stats.norm.pdf)


@pytest.mark.parametrize(
    ("dist", "draw", "edges"),
    [
        (stats.Binomial(n=10, p=0.3), stats.binom(10, 0.3).rvs, np.arange(12)),
        (stats.logser(0.8), None, np.arange(12) + 0.5),
        (stats.hypergeom(50, 20, 10), None, np.arange(12)),
        (stats.poisson(3, loc=-2), None, np.arange(-2, 8)),
        (stats.poisson(3, 0.1), lambda **given: stats.poisson(3).rvs(**given) + 0.1, None),
        (stats.poisson(np.linspace(1, 5, 5000)), None, None),
        (stats.truncate(stats.Normal(), 0, 2), stats.truncnorm(0, 2).rvs, None),
        (CENSORED, lambda **given: stats.norm.rvs(**given).clip(max=1), None),
        (stats.zipf(2), None, None),
    ],
)
def test_awkward_laws_and_their_corrections_fit_their_own_samples(dist, draw, edges):
    first, second = ((draw or dist.rvs)(size=5000, random_state=seed) for seed in (0, 1))
    sample = first if edges is None else np.histogram(first, edges)[0]
    test = gof.smooth_test(sample, dist, max_order=4, edges=edges, select="bic", rng=0)
    assert test.pvalue > FALSE_ALARM
    if edges is None:
        assert gof.smooth_test(second, test.model, max_order=4, rng=0).pvalue > FALSE_ALARM


def normal(mean, sigma):
    return SimpleNamespace(
        cdf=lambda x: special.ndtr((x - mean) / sigma),
        ppf=lambda u: mean + sigma * special.ndtri(u),
    )


@pytest.mark.slow
def test_a_fit_is_allowed_for():
    # Left uncorrected, these p-values would crowd towards one.
    options = {"max_order": 4, "select": None, "fit": lambda x: (x.mean(), x.std()), "draws": 39}
    samples = np.random.default_rng(0).normal(3, 2, (300, 50))
    pvalues = np.array(
        [gof.smooth_test(x, normal, rng=i, **options).pvalue for i, x in enumerate(samples)]
    )
    assert holds_its_size(pvalues <= 0.05)
    assert stats.binomtest(int(np.sum(pvalues <= 0.5)), 300).pvalue > FALSE_ALARM


def test_fitted_counts_that_are_too_spread_out_are_rejected():
    x = np.random.default_rng(0).negative_binomial(3, 0.4, 400)
    test = gof.smooth_test(x, stats.poisson, max_order=4, fit=np.mean, draws=99, rng=0)
    assert (test.pvalue, test.parameters) == (0.01, (x.mean(),))
    assert test.model.var() > 1.5 * x.mean()
    assert "p <= 0.01" in repr(test)


def test_refitting_stops_early_but_leaves_enough_samples_for_the_bands():
    x = stats.norm.ppf((np.arange(30) + 0.5) / 30)
    options = {"max_order": 4, "fit": lambda x: (x.mean(), x.std()), "rng": 0}
    test = gof.smooth_test(x, normal, **options)
    assert (test.pvalue, test.draws) == (1, 199)
    assert gof.smooth_test(x, normal, level=0.98, **options).draws == 499


def test_the_corrected_models_quantiles_at_the_ends_and_across_a_gap():
    model = SmoothModel(stats.uniform(), np.array([0, 2.0]))  # no mass in the middle
    q = np.array([[0, 1e-9, 0.499], [0.501, 1 - 1e-9, 1]])
    np.testing.assert_allclose(model.cdf(model.ppf(q)), q, atol=1e-14)
    assert model.ppf(0.501) - model.ppf(0.499) > 0.5
    assert np.isnan(model.ppf([-0.1, 1.1, np.nan])).all()


def test_the_corrected_model_is_a_distribution_that_fits():
    rng = np.random.default_rng(0)
    test = gof.smooth_test(rng.normal(0.5, 0.4, 3000), stats.norm(), max_order=8)
    model, grid = test.model, np.linspace(-6, 6, 24_001)
    assert test.density(np.linspace(0, 1, 99)).min() < 0
    integral = integrate.cumulative_trapezoid(model.pdf(grid), grid, initial=0)
    np.testing.assert_allclose(model.cdf(grid), integral, atol=1e-5)
    np.testing.assert_allclose(model.cdf(model.ppf([0.1, 0.5, 0.99])), [0.1, 0.5, 0.99])
    assert gof.smooth_test(model.rvs(2000, 0), model, max_order=6).pvalue > FALSE_ALARM
    assert "more points than the model expects where its cdf is 0.4" in repr(test)


@pytest.mark.parametrize(
    ("sample", "dist", "options", "message"),
    [
        ([1, np.nan], stats.norm, {}, r"sample\[1\] is nan"),
        ([], stats.norm, {}, "sample is empty"),
        ([1, -2], stats.expon, {}, r"sample\[1\] = -2 is outside the support"),
        ([1, 2.5], stats.poisson(3), {}, r"sample\[1\] = 2.5 is outside the support"),
        ([0.5, 2], SimpleNamespace(cdf=lambda x: x), {}, "outside the support"),
        ([0.5, 2], SimpleNamespace(cdf=lambda x: x.clip(0, 1)), {}, "outside the support"),
        ([3, 4], stats.expon, {"edges": [-1, 0, 1]}, "bin 0 has 3 counts, but is outside"),
        ([3, 0.5], [1, 1], {}, "must be whole"),
        ([1, 2], stats.norm(0, -1), {}, "parameters are wrong"),
        ([1, 2], stats.gamma, {}, "parameters filled in"),
        ([1, 2], stats.poisson, {}, "parameters filled in"),
        ([0.5, 1], stats.beta(0.05, 0.05), {}, "between neighbouring doubles"),
        ([3, 4], stats.norm, {"edges": [0, 1, 2], "fit": stats.norm.fit}, "fit takes points"),
        ([1, 2], "norm", {}, "needs a cdf method"),
        ([1, 2], stats.norm, {"max_order": 10**9}, "past the limit of 200"),
        ([1, 2], stats.norm(), {"fit": stats.norm.fit}, "must be a family"),
    ],
)
def test_bad_input_is_named(sample, dist, options, message):
    with pytest.raises(ValueError, match=message):
        gof.smooth_test(sample, dist, **{"max_order": 2} | options)


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).exponential(2, 300).round(4)
    Path("events.csv").write_text("run;Energy\n" + "".join(f"7;{value}\n" for value in x))
    expected = gof.smooth_test(x, stats.expon(0, 1.5), max_order=6)
    for column in ("energy", "2 --plot density.png"):
        assert (
            execute(f"gof events.csv:{column} --dist expon --parameters 0,1.5 --json".split()) == 0
        )
        assert json.loads(capsys.readouterr().out)["pvalue"] == expected.pvalue < 1e-3
    for arguments, message in [
        (".csv --dist expon", "needs one column"),
        (".csv:2 --dist gamma", "--parameters of gamma are a, loc, scale"),
        (".csv:2 --dist describe", "must name one of scipy.stats"),
        (".csv:2 --dist expon --plot density.png", "exists already"),
    ]:
        assert execute(f"gof events{arguments}".split()) == 1
        assert message in capsys.readouterr().err
    curve = plot.comparison_density(expected, ax=new_axes()).lines[-1]
    np.testing.assert_allclose(curve.get_ydata(), expected.density(curve.get_xdata()))


BOTH_STYLES = {
    "normal": lambda: (stats.norm(), stats.Normal()),
    "shifted": lambda: (stats.norm(1, 2), 2 * stats.Normal() + 1),
    "mixture": lambda: (stats.norm(), stats.Mixture([stats.Normal(), stats.Normal()])),
    "gamma": lambda: (stats.gamma(2), stats.make_distribution(stats.gamma)(a=2)),
}


@pytest.mark.parametrize("name", BOTH_STYLES)
def test_both_styles_of_law_agree_far_into_the_tails(name):
    old, new = BOTH_STYLES[name]()
    cuts = [old.ppf(1e-22), *old.ppf([0.3, 0.7]), old.isf(1e-22)]
    edges, options = np.r_[old.support()[0], cuts, np.inf], {"max_order": 3, "draws": 99, "rng": 0}
    masses = binned_cells(new, np.ones(5), edges).masses
    np.testing.assert_allclose(masses, [1e-22, 0.3, 0.4, 0.3, 1e-22], rtol=1e-9)

    points = np.append(old.ppf(np.linspace(0.2, 0.99, 100)), cuts[-1])
    for sample, bins in [([0, 30, 40, 30, 1], edges), (points, None)]:
        one, other = (gof.smooth_test(sample, law, edges=bins, **options) for law in (old, new))
        np.testing.assert_allclose(one.theta, other.theta, atol=1e-9)
    for method in ("cdf", "sf", "pdf", "ppf"):
        assert getattr(one.model, method)(0.4) == pytest.approx(getattr(other.model, method)(0.4))


@pytest.mark.parametrize("name", ["normal", "gamma"])
@pytest.mark.parametrize("style", [0, 1])
def test_a_corrected_model_keeps_both_tails(name, style):
    old = BOTH_STYLES[name]()[0]
    tilted = SmoothModel(BOTH_STYLES[name]()[style], np.array([0.5 / np.sqrt(3)]))  # 0.5 + u
    edges = np.r_[-np.inf, old.ppf([1e-22, 0.5]), old.isf(1e-22), np.inf]
    masses = binned_cells(tilted, np.ones(4), edges).masses
    np.testing.assert_allclose(masses, [0.5e-22, 0.375, 0.625, 1.5e-22], rtol=1e-9)
