"""The small analysis that the tests of unfolding share."""

import hist
import numpy as np
from scipy.stats import norm

import fastsb
from tests.helpers import ends

EDGES = [0.0, 1.0, 2.0, 4.0]
# [measured, true]
COUNTS = np.array([[700.0, 100, 0], [100, 600, 150], [0, 100, 450]])
TRUTH = np.array([1000.0, 1000, 800])
Y = np.array([380.0, 420, 260])

TWO_AXES = {"response": 100 * np.eye(6).reshape(2, 3, 2, 3), "truth_axis": 1, "method": "osb"}
CONTENTS = np.array([[1.0, 2, 3], [4, 5, 6]])


def filled(values, *axes, flow=False, variances=None):
    axes = [hist.axis.Variable(edges) for edges in axes or [EDGES] * np.ndim(values)]
    histogram = hist.Hist(*axes, storage=hist.storage.Weight())
    view = histogram.view(flow=flow)
    view.value, view.variance = values, values if variances is None else variances
    return histogram


def by_hand(K, y, H, constraints="nonnegative", background=None, **noise):
    options = {"constraints": constraints, "background": background}
    problem = fastsb.Problem(K, noise=fastsb.Poisson(**noise), **options)
    return ends(fastsb.interval(problem, y, H, method="osb"))


def same(result, expected):
    np.testing.assert_allclose(ends(result), expected, rtol=1e-6, atol=1e-6)


def treatment(result, name="statistics of the response"):
    return {source.name: source.treatment for source in result.sources}[name]


def falling(bins=24, events=1e5, simulated=1e7, width=1.5):
    """A smeared spectrum as expected, without any noise: the arguments of `unfold`, and its K."""
    edges, centres = np.arange(bins + 1.0), np.arange(bins) + 0.5
    K = 0.8 * np.diff(norm.cdf(edges[:, None], centres, width), axis=0)
    truth = np.exp(-centres / 6) * events / np.exp(-centres / 6).sum()
    weight = events / simulated
    arguments = {
        "data": np.round(K @ truth),
        "response": filled(K * truth, edges, edges, variances=weight * K * truth),
        "truth": filled(truth, edges, variances=weight * truth),
    }
    return arguments | {"truth_axis": 1, "method": "osb", "level": 0.68, "rng": 0}, K
