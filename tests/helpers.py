"""Shorthands that several test files use."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import binom

import fastsb

# A correct program fails one statistical check this rarely, whatever the seed.
FALSE_ALARM = 1e-3
SIGMAS = 4
DATA_SETS = 20_000  # for `by_ranks`


def shared(name):
    """The folder of a public data set. The test is skipped without it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data" / name
    if not folder.exists():
        pytest.skip(f"the published data {name} are not in ../shared/data")
    return folder


def unit_problem(K, constraints="nonnegative"):
    return fastsb.Problem(K, noise=fastsb.Gaussian(sigma=1), constraints=constraints)


def counting(K, constraints="nonnegative", background=None, **noise):
    noise = fastsb.Poisson(**noise)
    return fastsb.Problem(K, noise=noise, constraints=constraints, background=background)


def ends(result):
    return np.stack([result.low, result.high], axis=-1)


def for_each(call, data):
    """`call(y, rng=..., workers=1)` for each data set, each with its own seed."""
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(threads.map(lambda i: call(data[i], rng=i, workers=1), range(len(data))))


def many_intervals(problem, data, h, **options):
    return for_each(partial(fastsb.interval, problem, h=h, **options), data)


def by_ranks(data, llr, covers, level, strata, rng):
    """The coverage and its standard error, from one data set in each stratum of the llr's rank.

    Covering is almost a step function of that rank, so the strata are narrowest at the level.
    """
    width, ranked = (1 - level) / 5, data[np.argsort(llr, kind="stable")]
    grid = np.linspace(*np.arcsinh([-level / width, (1 - level) / width]), strata + 1)
    edges = np.rint(len(data) * (level + width * np.sinh(grid))).astype(int)
    covered = np.array(covers(ranked[rng.integers(edges[:-1], edges[1:])]))
    weights = np.diff(edges) / len(data)
    # Neighbouring strata that disagree show the variance within each.
    within = weights[1:] * weights[:-1] @ np.diff(covered) / 2
    return weights @ covered, np.sqrt(within + level * (1 - level) / len(data))


def hits(results, truth):
    return sum(result.low <= truth <= result.high for result in results)


def holds_its_size(rejections, size=0.05):
    """Whether so many rejections are plausible for a test of at most this size."""
    return binom.sf(np.sum(rejections) - 1, len(rejections), size) > FALSE_ALARM


def new_axes():
    return Figure().subplots()


def run_python(code, cwd=None, **environment):
    """The output of a program in a fresh interpreter, which must succeed."""
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
