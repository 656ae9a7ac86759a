"""Whole intervals: against the reference pipeline, on two workers, and from a cold start."""

import os
import subprocess
import sys

import numpy as np
import pytest
from problems import LEVEL
from reference import Pipeline, Reference

import fastsb

QUICK_SHARE = 1 / 40


def test_against_the_reference_pipeline(request, table, unfolding):
    full, data = request.config.getoption("--full"), unfolding.data(8)
    uniform = fastsb.AdaOSB(calibration="uniform")
    unfolding.interval(data[0], method=fastsb.AdaOSB(calibration="uniform", samples=100))
    defaults, recipes, default_times, uniform_times = [unfolding.interval(data[0])], [], [], []

    def time_ours():
        seconds = table.timed(lambda: defaults.extend(unfolding.interval(y) for y in data))
        default_times.append(seconds / len(data))
        if len(default_times) % 2:
            uniform_times.append(
                table.timed(lambda: recipes.append(unfolding.interval(data[0], method=uniform)))
            )

    pipeline = Pipeline(Reference(unfolding.K), 1.0 if full else QUICK_SHARE)
    theirs = pipeline.run(data[0], unfolding.h, LEVEL, time_ours)
    total = sum(pipeline.seconds.values())
    rival = "the reference pipeline" + ("" if full else ", scaled")
    table.add("the uniform recipe, published size", rival, np.mean(uniform_times), total, target=50)
    table.add("the default interval", rival, np.mean(default_times), total, target=1000)
    stages = ", ".join(f"{name} {seconds:.0f} s" for name, seconds in pipeline.seconds.items())
    scaled = "" if full else f"; all but the polytope scaled from {QUICK_SHARE:.1%} of the work"
    table.note(f"The reference pipeline: {stages}{scaled}")
    table.note(f"Draws for the default interval: {np.mean([r.draws for r in defaults]):.0f}")
    ours = np.array([recipes[0].low, recipes[0].high])
    table.note(f"The uniform recipe gave {ours.round()}, and the reference {theirs.round()}")
    # The chains do not mix, so the recipe's ends vary by a tenth of its length between seeds.
    assert ours == pytest.approx(theirs, abs=0.3 * np.diff(ours)[0])


@pytest.mark.parametrize("work", ["the default interval", "the default, ten bins", "20,000 llr"])
def test_two_workers(race, unfolding, work):
    data = unfolding.data(20_000)

    def run(workers):
        if work == "20,000 llr":
            return unfolding.llr(data, workers).tolist()
        if work == "the default, ten bins":
            return unfolding.interval(data[0], workers, h=unfolding.H).to_json()
        return [unfolding.interval(y, workers).to_json() for y in data[:4]]

    units = (4, 4) if work == "the default interval" else (1, 1)
    two, one = race(
        f"{work}, two workers", "one worker", lambda: run(2), lambda: run(1), units, 1.8, rounds=5
    )
    assert two == one


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | environment
    )


def test_start_up(race, table, tmp_path):
    def example():
        return python("-m", "fastsb", "example", "two-d", NUMBA_CACHE_DIR=str(tmp_path))

    first = []
    table.note(
        f"The first run, which compiles: {table.timed(lambda: first.append(example())):.0f} s"
    )
    compiled = sorted(path.name.split("_")[0] for path in tmp_path.rglob("*.nbi"))
    table.note(f"It compiled {len(compiled)} entry points")
    warm, _ = race(
        "fastsb example two-d",
        "import numba, scipy.stats",
        example,
        lambda: python("-c", "import numba, scipy.stats"),
        target=1 / 3,
        rounds=5,
    )
    assert "compiling" in first[0].stderr
    assert not warm.stderr
