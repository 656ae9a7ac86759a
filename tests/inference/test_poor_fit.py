"""Every method that has a likelihood says when the data reject the model, and all agree."""

import warnings

import numpy as np
import pytest
from scipy.stats import chi2, norm

import fastsb
from fastsb import PO, AdaOSB, Affine, Poisson, PoorFitWarning, Problem
from fastsb.likelihoods.chi_square import ChiSquareObservation
from tests.helpers import holds_its_size, unit_problem

QUICK_ADAOSB = AdaOSB(draws=100, samples=1)
LEVEL, ETA = 0.68, 0.01


def verdict(problem, y, h, method):
    """Whether the method finds a poor fit. The field, the status and the warning must agree."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = fastsb.interval(problem, y, h, level=LEVEL, method=method, rng=0)
    assert [w.category for w in caught] == [PoorFitWarning] * result.poor_fit
    assert all(w.filename == __file__ for w in caught)
    assert result.status == "empty" or (result.status == "poor_fit") == result.poor_fit
    return result.poor_fit


@pytest.mark.parametrize("method", ["osb", PO([5]), Affine([5]), "ssb"])
def test_a_chi_square_of_4008_for_3000_bins(method):
    y = 5 + np.resize([1, -1], 3000) * np.sqrt(4008 / 3000)
    with pytest.warns(PoorFitWarning, match="chi-square 4008 for 3000 bins"):
        result = fastsb.interval(unit_problem(np.ones((3000, 1))), y, [1], method=method)
    if method == "ssb":
        assert result.status == "empty"
    else:
        assert result.status == "poor_fit"
        assert result.low < 5 < result.high


@pytest.mark.parametrize("method", [QUICK_ADAOSB, "osb", "ssb", PO([1]), Affine([1], eta=0.1)])
@pytest.mark.parametrize("share", [0.999, 1.001])
def test_gaussian_methods_share_both_thresholds(method, share):
    problem = unit_problem(np.ones((20, 1)))
    below_the_bound = np.full(20, -np.sqrt(share * chi2.isf(ETA, 1) / 20))
    scattered = 5 + np.resize([1, -1], 20) * np.sqrt(share * chi2.isf(ETA, 20) / 20)
    for y in (below_the_bound, scattered):
        assert verdict(problem, y, [1], method) == (share > 1)


@pytest.mark.parametrize(
    ("y", "poor"),
    [
        ([100] * 20, False),
        ([100] * 19 + [125], False),
        ([80, 120] * 10, True),  # only the deviance is too large
        ([100] * 19 + [35], True),
        ([100] * 19 + [300], True),
    ],
)
def test_methods_for_counts_agree(y, poor):
    problem = Problem(np.ones((20, 1)), noise=Poisson(), constraints="nonnegative")
    assert [verdict(problem, y, [1], m) for m in (QUICK_ADAOSB, "osb", "ssb")] == [poor] * 3


def test_an_empty_interval_alone_is_no_poor_fit():
    # Simultaneous bounds are empty in up to 32% of a true model's experiments at this level.
    result = fastsb.interval(unit_problem([[1]]), [-1.5], [1], level=LEVEL, method="ssb")
    assert (result.status, result.poor_fit) == ("empty", False)


def study(methods, **options):
    problem = unit_problem(np.vstack([np.eye(2)] * 3))
    return fastsb.coverage(problem, [0, 0], [1, 0], methods=methods, level=LEVEL, rng=0, **options)


def test_a_study_counts_poor_fits_in_silence_and_judges_their_intervals():
    found = study(["osb", "oracle", PO([1, 1])], trials=300)
    poor = found["osb"].status == "poor_fit"
    assert holds_its_size(poor, 2 * ETA)
    assert (found["oracle"].status == "poor_fit").tolist() == poor.tolist()

    found = study(["osb", PO([1, 1])], trials=300, noise=norm(scale=2))
    osb, po = found["osb"], found["po"]
    poor = osb.status == "poor_fit"
    assert osb.status_counts["poor_fit"] == poor.sum() > 100
    assert osb.covered[poor].any()
    assert osb.coverage == np.mean(osb.low <= 0)
    assert ((po.status == "poor_fit") == poor)[po.status != "empty"].all()


def test_a_study_of_a_linear_method_fits_only_the_doubtful_trials(monkeypatch):
    fits, best_fit = [], ChiSquareObservation._best_fit
    monkeypatch.setattr(ChiSquareObservation, "_best_fit", lambda o: fits.append(1) or best_fit(o))
    quick = study([PO([1, 1])], trials=1000)["po"].status
    assert len(fits) < 50
    init = ChiSquareObservation.__init__  # without the truth's chi-square, every trial is fitted
    monkeypatch.setattr(ChiSquareObservation, "__init__", lambda *given, **_: init(*given[:4]))
    assert study([PO([1, 1])], trials=1000)["po"].status.tolist() == quick.tolist()
    assert len(fits) > 1000
    assert "poor_fit" in quick
