"""What the figures show, and the diagnostics of chains."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.signal import lfilter
from scipy.stats import chi2

import fastsb
from fastsb import chains, plot
from tests.helpers import unit_problem

TWO_D, Y = fastsb.examples.two_d(), [1.0, 0.3]


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO())  # drawing is where bad labels and limits fail


@pytest.fixture(scope="module")
def study():
    methods = {r"$\oops$": "osb", "ssb": "ssb"}
    problem = unit_problem([[1, 0]])
    return fastsb.coverage(
        problem, [1, 1], np.eye(2), methods=methods, trials=50, level=0.68, rng=0
    )


def test_coverage(ax, study):
    assert plot.coverage({"_first": study}, ax=ax) is ax
    points, _, (bars,) = ax.containers[0]
    assert list(points.get_ydata()) == [found.coverage[0] for found in study.values()]
    assert bars.get_segments()[0][:, 1] == pytest.approx(study[r"$\oops$"].coverage_ci[0])
    assert any("_first" in text.get_text() for text in ax.get_legend().get_texts())


def test_lengths(ax, study):
    assert plot.lengths(study, ax=ax) is ax
    assert [bar.get_height() for bar in ax.patches] == [
        found.mean_length[0] for found in study.values()
    ]
    assert ax.lines[0].get_ydata()[0] == study.pratt_bound[0]


def test_infinite_lengths_are_named(ax, study):
    plot.lengths(study, functional=1, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["unbounded"] * 2


def test_the_llr_curve_passes_through_the_critical_values(ax):
    result = fastsb.interval(TWO_D.problem, Y, TWO_D.h, rng=0)
    assert plot.llr_curve(TWO_D.problem, Y, TWO_D.h, result, truth=0, ax=ax) is ax
    curve, bar, marks, _ = ax.lines
    assert list(bar.get_xdata()) == [result.low, result.high]
    assert np.interp(marks.get_xdata(), *curve.get_data()) == pytest.approx(marks.get_ydata())


def test_a_spectrum_with_an_infinite_end(ax):
    problem = unit_problem([[1, 0]])
    result = fastsb.interval(problem, [5], np.eye(2), method="osb")
    assert plot.spectrum(result, [0, 1, 3], ax=ax) is ax
    assert ax.patches[0].get_bbox().intervaly == pytest.approx([result.low[0], result.high[0]])
    assert [line.get_xdata().tolist() for line in ax.lines] == [[], [2.0]]
    plot.llr_curve(problem, [5], [0, 1], fastsb.interval(problem, [5], [0, 1]), ax=ax)


def test_the_set_B(ax):
    assert plot.berger_boos(TWO_D.problem, Y, TWO_D.h, level=0.68, size=40, rng=0, ax=ax) is ax
    outline = ax.lines[0].get_xydata()
    assert outline.min() == 0
    assert np.sum((outline - Y) ** 2, axis=1).max() == pytest.approx(chi2.ppf(0.99, 2))
    assert len(ax.collections[0].get_array()) == 40


@pytest.mark.parametrize("sampler", ["vaidya", "hit-and-run"])
def test_chains(ax, sampler):
    ensemble = chains.ensemble(TWO_D.problem, Y, TWO_D.h, steps=100, sampler=sampler, rng=0)
    assert (chains.r_hat(ensemble.points[..., 0]) < 1.05) == (sampler == "hit-and-run")
    assert plot.largest_quantile(ensemble, cumulative=True, ax=ax) is ax
    assert ax.lines[-1].get_ydata()[-1] == ensemble.quantiles.max()
    ax.clear()
    plot.largest_quantile(ensemble, ax=ax)
    assert ax.lines[0].get_ydata()[-1] == np.median(ensemble.quantiles.max(axis=1))
    ax.clear()
    plot.traces(ensemble, parameter=1, ax=ax)
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], ensemble.points[..., 1])
    assert f"R-hat {chains.r_hat(ensemble.points[..., 1]):.3f}" in ax.get_title()


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_the_effective_size_of_an_autoregression(correlation):
    draws = lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=(8, 50_000)))
    # Sokal's error for a window of 100 lags is 3%.
    expected = draws.size * (1 - correlation) / (1 + correlation)
    assert chains.effective_sample_size(draws) == pytest.approx(expected, rel=0.12)
    assert chains.r_hat(draws) < 1.01


def test_r_hat_sees_a_shift_a_scale_and_a_trend():
    draws, first = np.random.default_rng(0).normal(size=(4, 1000)), np.eye(4, 1)
    for broken in (draws + first, draws * (1 + 3 * first), draws + np.linspace(0, 2, 1000)):
        assert chains.r_hat(broken) > 1.05
