"""Compiling every kernel ahead, by running each part of the package on a tiny problem."""

import warnings

import click
import numpy as np
from tqdm import tqdm

from .. import examples
from ..functions import Forward
from ..inference import interval, llr, sample
from ..likelihoods import Poisson
from ..problem import Problem


def _gaussian() -> None:
    example = examples.unfolding()
    data = np.array([example.simulate(seed) for seed in range(2)])
    interval(example.problem, data[0], example.h, level=0.68, rng=0, progress=False)
    llr(example.problem, data, example.h, [example.truth] * 2, progress=False)


def _counts() -> None:
    from ..gof import check

    problem = Problem(
        [[0.8, 0.3], [0.2, 0.6], [0, 0.1]], noise=Poisson(), constraints="nonnegative"
    )
    interval(problem, [30, 20, 2], [1, 0], level=0.68, rng=0, progress=False)
    check(problem, [30, 20, 2], rng=0, progress=False)


def _nonlinear() -> None:
    forward = Forward(np.exp, start=[1.0])
    interval(Problem(forward, noise=Poisson(), constraints=None), [30], [1], rng=0, progress=False)


def _samplers() -> None:
    for sampler in ("vgs", "hit-and-run", "vaidya"):
        sample(examples.two_d().problem, [1, 2], 20, sampler=sampler, rng=0, progress=False)


def _goodness_of_fit() -> None:
    from scipy.stats import uniform

    from ..gof import joint_test, smooth_test

    first, second = np.random.default_rng(0).random((2, 50))
    smooth_test(first, uniform(), max_order=4, rng=0, progress=False)
    joint_test({"a": first, "b": second}, {"a": uniform(), "b": uniform()}, rng=0, progress=False)


def _sign_perturbed_sums() -> None:
    from ..sps import region

    regressors = np.random.default_rng(0).normal(size=(30, 3))
    region(regressors[:, :2], regressors[:, 2], level=0.8, rng=0).band(
        np.eye(2), method="ellipsoid"
    )


def _folding() -> None:
    from ..folding import PowerLaw, fit, goodness_of_fit

    bounds = {"flux": (0.0, 500.0), "index": (0.0, 5.0)}
    fitted = fit(
        [60, 30, 15], np.eye(3), [1, 2, 4, 8], PowerLaw(), bounds=bounds, rng=0, progress=False
    )
    goodness_of_fit(fitted, rng=0, progress=False)
    PowerLaw().integrator(np.array([1.0, 2.0]))(fitted.estimate)


@click.command("compile")
def compile_all() -> None:
    """Compile all kernels now, so that later runs and batch jobs only load them.

    They are stored in NUMBA_CACHE_DIR if that is set, and serve this kind of processor.
    """
    parts = [_gaussian, _counts, _nonlinear, _samplers, _goodness_of_fit, _sign_perturbed_sums]
    parts.append(_folding)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of made-up data
        for part in tqdm(parts, "compiling", disable=None, leave=False):
            part()
    click.echo("All kernels are compiled.")
