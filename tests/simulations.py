"""Spectra and detectors for the tests of unfolding, by quadrature on a fine grid."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr

from fastsb import PoorFitWarning
from fastsb.hep import Histogram, unfold
from tests.helpers import SIGMAS

LEVEL = 0.68


def falling(scale):
    return lambda energy: np.exp(-energy / scale)


def peaked(centre, width, floor=0.05):
    return lambda energy: np.exp(-(((energy - centre) / width) ** 2) / 2) + floor


def equal_bins(count):
    return np.linspace(0, 10, count + 1)


@dataclass
class Experiment:
    """Energies from 0 to 10 with Gaussian smearing. What leaves the measured range is missed."""

    simulation: object
    nature: object
    true_edges: np.ndarray = field(default_factory=lambda: equal_bins(5))
    measured_edges: np.ndarray | None = None
    resolution: object = 0.8  # like the efficiency, a number or a function of the energy
    efficiency: object = 1.0

    def __post_init__(self):
        if self.measured_edges is None:
            self.measured_edges = self.true_edges
        edges = np.asarray(self.true_edges, float)
        self.widths = np.diff(edges)[:, None]
        self.energy = edges[:-1, None] + self.widths * (np.arange(200) + 0.5) / 200
        sigma, efficiency = (
            f(self.energy) if callable(f) else f for f in (self.resolution, self.efficiency)
        )
        below = ndtr((np.reshape(self.measured_edges, (-1, 1, 1)) - self.energy) / sigma)
        self.kernel = efficiency * np.diff(below, axis=0)

    def expected(self, density, events):
        """The migrations (measured, true) and the true spectrum."""
        weights = density(self.energy) * self.widths
        weights *= events / weights.sum()
        return np.sum(self.kernel * weights, axis=2), weights.sum(axis=1)

    def response(self, events, rng=None):
        """The arguments of `unfold` from a simulation, which is free of noise without an rng."""
        counts, generated = self.expected(self.simulation, events)
        if rng is not None:
            misses = rng.poisson((generated - counts.sum(axis=0)).clip(0))
            counts = rng.poisson(counts)
            generated = counts.sum(axis=0) + misses
        response = Histogram(counts, [self.measured_edges, self.true_edges])
        return {"response": response, "truth": generated, "truth_axis": 1}

    def data(self, events):
        """Nature's expected counts, and its true spectrum."""
        counts, truth = self.expected(self.nature, events)
        return counts.sum(axis=1), truth

    def trial(self, number, events, simulated=None, **options):
        """One experiment by `osb`, with a new simulation if its size is given."""
        rng = np.random.default_rng([0, number])
        means = self.data(events)[0]
        y, options = rng.poisson(means), {"method": "osb", "level": LEVEL, "rng": number} | options
        if options.pop("gaussian", False):
            options["cov"] = np.diag(means)
        response = self.response(simulated, rng) if simulated else self.response(1e9)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PoorFitWarning)  # a true model gets some
            return unfold(y, workers=1, **response | options)

    def study(self, trials, events, simulated=None, **options):
        """How often each bin is covered, and its mean length."""
        results = [self.trial(i, events, simulated, **options) for i in range(trials)]
        low, high = np.moveaxis([[one.low, one.high] for one in results], 1, 0)
        truth = self.data(events)[1]
        return np.mean((low <= truth) & (truth <= high), axis=0), np.mean(high - low, axis=0)

    def default_contains_osb(self, trials, events, simulated=None, **options):
        """As it does far from the bounds, to its Monte Carlo error. Returns its largest excess."""
        excess = []
        for i in range(trials):
            inner = self.trial(i, events, simulated, **options)
            outer = self.trial(i, events, simulated, method="adaosb", **options)
            length = inner.high - inner.low
            # A half length goes as the root of the critical value, which is about 1.
            error = outer.intervals.critical_error.max() * length / 4
            assert np.all(outer.low <= inner.low + SIGMAS * error)
            assert np.all(outer.high >= inner.high - SIGMAS * error)
            excess.append((outer.high - outer.low) / length - 1)
        return np.max(excess)
