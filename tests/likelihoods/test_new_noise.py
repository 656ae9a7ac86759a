"""A new noise model needs one file, such as this one for rounding errors."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import binom

import fastsb
from fastsb.likelihoods import Noise
from fastsb.likelihoods.chi_square import ChiSquareLikelihood
from tests.helpers import FALSE_ALARM, SIGMAS, holds_its_size


@dataclass(frozen=True)
class Rounding(Noise):
    """Errors that are uniform within half a step."""

    step: float
    name = "rounding"

    def model(self, statement):
        return RoundingLikelihood(statement, self)

    def describe(self):
        return self.name, self.step

    def whiten(self, rows):
        return rows * math.sqrt(12) / self.step


class RoundingLikelihood(ChiSquareLikelihood):
    is_symmetric = True

    def white_noise(self, normals):
        return math.sqrt(12) * (ndtr(normals) - 0.5)

    def chi2_limit(self, dof, tail):
        # The bound of Hsu, Kakade and Zhang (2012) for sub-Gaussian noise, or else the greatest.
        t = -math.log(tail)
        return min(dof + 2 * math.sqrt(dof * t) + 2 * t, 3 * self.rows)


def rounded(K):
    return fastsb.Problem(K, noise=Rounding(1.0), constraints="nonnegative")


def test_the_default_method_finds_the_exact_interval_of_one_rounded_number():
    """The noise lies within `level / 2` of zero with probability `level`."""
    result = fastsb.interval(rounded([[1]]), [7], [1], level=0.68, rng=0)
    level = 0.68 + result.eta
    error = math.sqrt(level * (1 - level) / 8000) / 2
    assert [7 - result.low, result.high - 7] == pytest.approx([level / 2] * 2, abs=SIGMAS * error)


def test_a_study_covers_where_the_chi_square_limit_does_not():
    methods = {"adaosb": fastsb.AdaOSB(samples=1, draws=400), "osb": "osb", "ssb": "ssb"}
    study = fastsb.coverage(rounded([[1]]), [5], [1], methods=methods, trials=150, level=0.5, rng=0)
    least = binom.ppf(FALSE_ALARM, 150, 0.5) / 150
    assert study["adaosb"].coverage >= least
    assert study["ssb"].coverage == 1
    many = fastsb.coverage(rounded([[1]]), [5], [1], methods="osb", trials=1000, level=0.5, rng=0)
    assert many["osb"].coverage < binom.ppf(FALSE_ALARM, 1000, 0.5) / 1000


def test_the_samplers_the_hunt_and_the_model_check_serve_it_too():
    problem = rounded([[1, 1]])
    assert np.abs(fastsb.sample(problem, [4], 50, rng=0).sum(axis=1) - 4).max() <= 0.5
    assert fastsb.hunt(problem, [2, 2], [1, 0], level=0.68, rng=0)[
        "high twin"
    ].value == pytest.approx(4)
    line = rounded(np.c_[np.arange(1.0, 21)])
    assert fastsb.gof.check(line, line.K @ [3] + 3.0 * (np.arange(20) == 9), rng=0).rejected
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (100, 20))
    checks = [
        fastsb.gof.check(line, line.K @ [3] + e, draws=99, rng=i) for i, e in enumerate(noise)
    ]
    assert holds_its_size([check.rejected for check in checks])


def test_each_method_knows_whether_it_serves():
    y = np.random.default_rng(0).uniform(4.5, 5.5, 40)
    assert fastsb.interval(rounded(np.ones((40, 1))), y, [1], method="sps", rng=0).status == "ok"
    with pytest.raises(ValueError, match="needs Gaussian noise"):
        fastsb.interval(rounded([[1]]), [7], [1], method=fastsb.PO([7]))
