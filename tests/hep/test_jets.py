"""Whole analyses of jets: their coverage and their lengths. With -s these print their figures."""

import warnings
from collections import defaultdict

import numpy as np
import pytest
import uproot
from scipy.stats import binom, norm

import fastsb
from fastsb import Smooth, hep
from tests.helpers import FALSE_ALARM, by_ranks, many_intervals, shared
from tests.hep.regularised import cross_sections

pytestmark = pytest.mark.slow

EXPERIMENTS, BINS, LEVELS = 200, 10, (0.68, 0.95)
SMOOTH = Smooth(step=1.1)
# No critical value lies below these, as `holds` checks. So a smaller llr needs no interval.
SURE = {0.68: 0.7, 0.95: 3.0}
MEASURED = 6  # the experiments in which all the default's intervals are found, for their lengths
NATURES = {
    "right": None,
    "harder by 0.5": lambda pt: (pt / 130) ** 0.5,
    "steeper by 1": lambda pt: 130 / pt,
    # It doubles the last fine bin of the third wide one, so it needs a step of 2.
    "a narrow peak": lambda pt: 1.0 + ((pt > 10**2.26667) & (pt < 10**2.3)),
}


def row_of(H, i):
    return fastsb.Ratio(H.numerator[i], H.denominator) if isinstance(H, fastsb.Ratio) else H[i]


def holds(result, truth, level):
    """Whether the default's interval for each wide bin holds the truth."""
    found, given = np.full(BINS, True), (result.problem, result.y)
    for i, mu in enumerate(truth):
        if fastsb.llr(*given, h := row_of(result.H, i), mu) > SURE[level]:
            one = fastsb.interval(*given, h, level=level, rng=result.seed, progress=False)
            assert np.nanmin(one.critical) > SURE[level]
            found[i] = one.low <= mu <= one.high
    return found


def experiment(nature, seed, covered, halves, with_fractions):
    jets = hep.simulate_jets(reweight=NATURES[nature], rng=seed)
    truth = jets.cross_sections.reshape(BINS, -1).sum(axis=1)
    options = jets.arguments | {"bins": BINS, "level": 0.68, "method": "osb", "rng": seed}
    results = {"Smooth": hep.unfold(**options, constraints=SMOOTH)}
    covered["poor_fit"].append(np.full(BINS, results["Smooth"].intervals.poor_fit))
    if not with_fractions:
        results["non-negative"] = hep.unfold(**options)
    for name, result in results.items():
        covered[name, 0.68].append(holds(result, truth, 0.68))
        if seed < MEASURED:
            full = result.rebin(BINS, method="adaosb")
            halves[name, 0.68].append((full.high - full.low) / 2 / truth)
    if with_fractions:
        fractions = results["Smooth"].rebin(BINS, normalise=True)
        covered["Smooth", 0.95].append(holds(results["Smooth"], truth, 0.95))
        for level in LEVELS:
            covered["normalised", level].append(holds(fractions, truth / truth.sum(), level))
    for name, (value, error) in cross_sections(jets.arguments, BINS).items():
        covered[name, 0.68].append(np.abs(value - truth) <= norm.ppf(0.84) * error)
        halves[name, 0.68].append(norm.ppf(0.84) * error / truth)


def coverages(nature, with_fractions):
    covered, halves = defaultdict(list), defaultdict(list)
    with warnings.catch_warnings(action="ignore", category=fastsb.PoorFitWarning):
        for seed in range(EXPERIMENTS):
            experiment(nature, seed, covered, halves, with_fractions)
    for key, shares in covered.items():
        lengths = (100 * np.median(halves[key], axis=0)).round(1) if halves[key] else ""
        print(f"\n{nature}, {key}: {np.mean(shares, axis=0)}\n{lengths}")
    return {key: np.sum(hits, axis=0) for key, hits in covered.items()}


def is_enough(hits, level):
    return binom.cdf(hits.min(), EXPERIMENTS, level) > FALSE_ALARM / BINS


@pytest.mark.parametrize("nature", ["harder by 0.5", "steeper by 1"])
def test_closure_with_a_wrong_slope_and_everything_drawn_anew(nature):
    hits = coverages(nature, with_fractions=True)
    assert all(
        is_enough(hits[name, one], one) for name in ("Smooth", "normalised") for one in LEVELS
    )


def test_with_the_simulation_right_every_method_covers():
    hits = coverages("right", with_fractions=False)
    assert all(is_enough(hits[name, 0.68], 0.68) for name in ("Smooth", "non-negative"))


def test_a_false_assumption_loses_coverage_that_non_negativity_keeps():
    hits = coverages("a narrow peak", with_fractions=False)
    assert is_enough(hits["non-negative", 0.68], 0.68)
    assert not is_enough(hits["Smooth", 0.68], 0.68)


def data_at(problem, x, rng, count=4000):
    """With the errors of the means, and the measurements of the nuisance parameters."""
    means, errors = problem.K @ x + problem.background, problem.noise.response_sigma
    counts = rng.poisson(rng.normal(means[: len(errors)], errors, (count, len(errors))).clip(0))
    return np.hstack(
        [counts, rng.normal(means[len(errors) :], 1, (count, len(means) - len(errors)))]
    )


@pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")
@pytest.mark.parametrize("normalise", [False, True], ids=["absolute", "normalised"])
def test_the_hardest_truths_within_the_assumption(normalise):
    options = {"bins": BINS, "constraints": SMOOTH, "normalise": normalise, "method": "osb"}
    result = hep.unfold(**hep.simulate_jets(rng=0).arguments, **options)
    problem, rng = result.problem, np.random.default_rng(0)
    x = np.pad(result.model.simulated, (0, problem.K.shape[1] - len(result.model.simulated)))
    for i in range(BINS):
        hard = fastsb.hunt(problem, x, h := row_of(result.H, i), level=0.68, rng=0)
        for kind in ("low peak", "high peak"):

            def covers(data, h=h, value=hard[kind].value):
                found = many_intervals(problem, data, h, level=0.68)
                return [one.low <= value <= one.high for one in found]

            llr = fastsb.llr(
                problem, data := data_at(problem, hard[kind].x, rng), h, hard[kind].value
            )
            coverage, error = by_ranks(data, llr, covers, 0.68, 24, rng)
            osb = np.mean(llr <= norm.ppf(0.84) ** 2)
            print(f"bin {i}, {kind}: covers {coverage:.3f} +- {error:.3f}, and osb {osb:.3f}")
            assert coverage >= 0.68 - norm.isf(FALSE_ALARM / 2 / BINS) * error


def test_a_stated_shape_shortens_the_third_bin_of_a_larger_analysis():
    with uproot.open(shared("jet_analysis") / "jets.root") as file:
        arguments = {name: file[name] for name in ("data", "response", "truth", "measured")}
        arguments["backgrounds"] = {name: file["backgrounds"][name] for name in ("ttbar", "Vjets")}
        causes = [name[:-3] for name in file["shifts"].keys(cycle=False) if name.endswith("_up")]
        pairs = {
            cause: {side: file["shifts"][f"{cause}_{side}"] for side in ("up", "down")}
            for cause in causes
        }
    arguments |= {"background_errors": {"ttbar": 0.1, "Vjets": 0.2}, "truth_axis": 1}
    arguments |= {"bins": arguments["data"].axis().edges()[[8, 12]], "level": 0.68, "rng": 0}
    truth, halves = arguments["truth"].values()[8:12].sum(), []
    for constraints in ("nonnegative", Smooth(step=1.3), SMOOTH, Smooth(bend=0.05)):
        found = [
            hep.unfold(**arguments, constraints=constraints, shifts=one) for one in (None, pairs)
        ]
        assert all(one.low < truth < one.high for one in found)
        halves.append([((one.high - one.low) / (one.high + one.low)).item() for one in found])
        print(f"{constraints}: +-{halves[-1][0]:.1%}, and +-{halves[-1][1]:.1%} with the shifts")
    assert halves[2][0] <= 0.035
    assert halves[2][1] < halves[0][1] / 3
