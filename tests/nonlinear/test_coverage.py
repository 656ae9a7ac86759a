"""The default's coverage on nonlinear problems, by ranks. `-s` prints the table of the docs."""

import warnings
from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import Bounds

import fastsb
from fastsb import folding
from fastsb.examples import absorption
from fastsb.folding.likelihood import Likelihood, first_starts
from fastsb.folding.model import FoldingModel
from tests.folding.spectra import BOUNDS, BROKEN_BOUNDS, TRUE, K, power_law
from tests.helpers import SIGMAS, by_ranks, ends, for_each, many_intervals
from tests.nonlinear import problems

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning", "ignore::fastsb.SamplingWarning"),
    pytest.mark.parametrize("level", [0.68, 0.95]),
]


def judge(name, problem, prior, x, h, data, level, strata, intervals=None):
    """`intervals` gives the default's ends for some data sets, if not `interval`."""
    truth = np.dot(h, x)
    llr = fastsb.llr(problem, data, h, truth)

    def covers(some, problem=problem, method="adaosb"):
        found = many_intervals(problem, some, h, level=level, method=method)
        return [one.low - 1e-9 <= truth <= one.high + 1e-9 for one in found]

    own = (
        (lambda some: [low <= truth <= high for low, high in intervals(some)])
        if intervals
        else covers
    )
    ours, error = by_ranks(data, llr, own, level, strata, np.random.default_rng(1))
    osb = by_ranks(
        data, llr, lambda some: covers(some, method="osb"), level, 100, np.random.default_rng(2)
    )[0]
    with warnings.catch_warnings(action="ignore"):
        once = np.mean(covers(data[:200], problems.linearised(problem, prior), "osb"))
    print(f"\n| {name} | {level} | {ours:.3f} +- {error:.3f} | {osb:.3f} | {once:.2f} |")
    assert ours > level - SIGMAS * error


@pytest.mark.parametrize("where", ["inside", "on its bounds"])
def test_the_retrieval(where, level):
    example = fastsb.examples.retrieval()
    x, h = example.x.copy(), example.h
    if where != "inside":  # a dense plume under clean, dry air; the column of its lowest third
        x[:36], x[:2], x[-1], h = absorption.LOWER[:36], absorption.UPPER[:2], 0, example.H[1]
    means = example.problem.K.function(x)
    data = np.random.default_rng(0).normal(means, absorption.NOISE, (3000, len(means)))
    judge(f"the retrieval, {where}", example.problem, example.pilot, x, h, data, level, 16)


@pytest.mark.parametrize(("rates", "j"), [((1, 2), 1), ((1, 1.3), 3), ((0.7, 2), 0)])
def test_two_exponentials(rates, j, level):
    x = [5, rates[0], 5, rates[1]]
    name = f"rates {rates[0]} and {rates[1]}: x[{j}]"
    given = problems.decay_problem(), problems.DECAY_START, x, np.eye(4)[j]
    judge(name, *given, problems.decay_data(x, 6000), level, 24)


@pytest.mark.parametrize("x", [0, 0.5, 1.2])
@pytest.mark.parametrize("constraints", [None, "nonnegative"])
def test_a_square_near_zero(x, constraints, level):
    data = np.random.default_rng(0).normal(x**2, 1, (20_000, 1))
    given = problems.square_problem(constraints), np.ones(1), [x], [1]
    judge(f"x^2 at {x}, {constraints}", *given, data, level, 60)


@pytest.mark.parametrize("j", [0, 1])
def test_a_folded_power_law_with_ten_counts(j, level):
    x, name = np.array([10 / np.sum(K @ power_law(1, 2.5)), 2.5]), list(BOUNDS)[j]
    data = np.random.default_rng(0).poisson(K @ power_law(*x), (20_000, len(K))).astype(float)
    model = FoldingModel(data[0], K, TRUE, folding.PowerLaw(), BOUNDS, None, None)
    prior = np.array([x[0], 2.0])

    def folded(y, **options):
        short = {"chains": 1, "draws": 50, "warmup": 50, "bounds": BOUNDS, "level": level}
        return folding.fit(y, K, TRUE, folding.PowerLaw(), **short, **options).intervals[name]

    given = Likelihood(model, prior[None]).problem, prior, x, np.eye(2)[j], data
    judge(f"power law: {name}", *given, level, 30, lambda some: for_each(folded, some))


def test_a_break_that_the_spectrum_does_not_have(level):
    x = np.array([300 / np.sum(K @ power_law(1, 3.5)), 3.5, 3.5, 5])
    data = np.random.default_rng(0).poisson(K @ power_law(*x[:2]), (2000, len(K))).astype(float)
    model = FoldingModel(data[0], K, TRUE, folding.BrokenPowerLaw(), BROKEN_BOUNDS, None, None)
    problem = Likelihood(model, first_starts(model, np.random.default_rng(0))).problem
    prior = np.array([x[0], 3, 4, 5])
    judge("no break: index_below", problem, prior, x, np.eye(4)[1], data, level, 16)


def test_a_peak_of_a_few_counts_by_enumeration(level):
    def means(x):
        return x[..., :1] * np.exp(-((np.arange(3) - x[..., 1:]) ** 2) / 1.28) + 0.05

    forward, bounds = fastsb.Forward(means, start=[2, 1.2]), Bounds(0, [np.inf, 2])
    problem = fastsb.Problem(forward, noise=fastsb.Poisson(), constraints=bounds)
    data = np.array([y for y in product(range(7), repeat=3) if sum(y) <= 6])
    truths = np.array([*product(np.geomspace(0.03, 1, 25), np.linspace(0, 2, 41))])[:, None]
    chances = stats.poisson.pmf(data, means(truths)).prod(axis=2)  # the rest count as misses

    def lowest(method):
        found = many_intervals(problem, data, np.eye(2), level=level, method=method)
        low, high = np.moveaxis([*map(ends, found)], -1, 0)
        return np.einsum("td,tdj->tj", chances, (low <= truths) & (truths <= high)).min()

    least = lowest("adaosb")
    print(f"\n| a peak, at the worst truth | {level} | {least:.3f} | {lowest('osb'):.3f} |")
    assert least > level - SIGMAS * np.sqrt(level * (1 - level) / 8000)  # the final toys
