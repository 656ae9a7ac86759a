"""Shorthands that several test files use."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import binom

import fastsb

# A correct program fails one statistical check this rarely, whatever the seed.
FALSE_ALARM = 1e-3
SIGMAS = 4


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


def many_intervals(problem, data, h, **options):
    """One result for each data set, each with its own seed."""

    def one(i):
        return fastsb.interval(problem, data[i], h, rng=i, workers=1, **options)

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(threads.map(one, range(len(data))))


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
