"""Races between fastsb and a rival, and the table of their ratios."""

import statistics
import time
from pathlib import Path

import numpy as np
import problems
import pytest
import sklearn.ensemble  # noqa: F401  loads OpenMP, so that it is limited too
from tabulate import tabulate
from threadpoolctl import threadpool_limits

ROWS, NOTES = [], []


def pytest_xdist_auto_num_workers():
    return 0  # a timing needs the machine to itself


def pytest_addoption(parser):
    parser.addoption(
        "--full",
        action="store_true",
        help="run the reference pipeline whole, not scaled from a sample",
    )


def pytest_itemcollected(item):
    # Among many simulated data sets, a few reject their own model.
    item.add_marker(pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning"))


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


class Table:
    """Where a benchmark leaves its findings."""

    note = staticmethod(NOTES.append)
    timed = staticmethod(timed)

    def add(self, work, rival, ours, theirs, ratio=None, target=None):
        ratio = ratio or theirs / ours
        verdict = (
            ""
            if target is None
            else f"{round(target, 2):g}" + (" MISSED" if ratio < target else "")
        )
        ROWS.append(
            [work, rival, duration(ours), duration(theirs), f"{float(f'{ratio:.3g}'):g}", verdict]
        )


@pytest.fixture(scope="session")
def table():
    return Table()


@pytest.fixture
def race(benchmark, table):
    """Time two pieces of work in turns, so that a noisy machine slows both alike.

    `units` are how many of the named things each does. Returns their two answers.
    """

    def race(work, rival, ours, theirs, units=(1, 1), target=None, rounds=9):
        answers = ours(), theirs()  # which also compiles
        their_times = []
        benchmark.pedantic(ours, setup=lambda: their_times.append(timed(theirs)), rounds=rounds)
        counts = units(*answers) if callable(units) else units
        times = np.array([benchmark.stats.stats.data, their_times]) / np.array(counts)[:, None]
        ratio = benchmark.extra_info["ratio"] = statistics.median(times[1] / times[0])
        table.add(work, rival, *np.median(times, axis=1), ratio, target)
        return answers

    return race


@pytest.fixture(autouse=True)
def one_core_for_everyone():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def unfolding():
    return problems.unfolding()


@pytest.fixture(scope="session")
def jets60():
    path = Path(__file__).resolve().parents[2] / "shared" / "data" / "jets60" / "jets60.npz"
    if not path.exists():
        pytest.skip("the published data jets60 are not in ../shared/data")
    with np.load(path) as d:
        shapes = ["nonnegative", "decreasing", "convex"]
        return problems.Setting(
            d["K"] / d["sigma"][:, None], d["x_true"], d["H"], d["H"][6], shapes
        )


def pytest_terminal_summary(terminalreporter):
    if ROWS or NOTES:
        headers = ["Work", "Against", "fastsb", "Rival", "Ratio", "Target"]
        terminalreporter.section("ratios, measured in this run")
        terminalreporter.line(tabulate(ROWS, headers, "github", disable_numparse=True))
        terminalreporter.line("\n" + "\n".join(NOTES))
