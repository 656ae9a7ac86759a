"""Unfolding on public data, and its coverage with uncertain simulations and backgrounds."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import uproot
from scipy import stats
from scipy.special import ndtr

import fastsb
from fastsb.cli import execute
from fastsb.hep import Histogram, unfold
from tests.helpers import FALSE_ALARM, run_python, shared


@pytest.mark.slow
def test_microboone_electron_neutrinos():
    def read(source):
        return fastsb.hep.read(f"{shared('microboone_nue')}/{source}").values

    observed, background, predicted = (read(f"nueCC_FC.yaml:{i}") for i in range(3))
    fine = read("nueCC_FC_energy_res.yaml")
    merged = np.add.reduceat(fine, np.arange(0, 52, 2), axis=1)  # the last is the overflow
    cov = read("cov_lee_x_00.yaml")[:26, :26] + np.diag(predicted)
    response = Histogram(merged, [np.linspace(0, 3, 61), None])
    options = {"truth_axis": 0, "backgrounds": {"all": background}, "cov": cov, "level": 0.68}
    result = unfold(observed, response, bins=[0, 0.15, 0.75, 1.5, 3], rng=0, **options)
    assert result.status.tolist() == ["unbounded", "ok", "ok", "ok"]
    each = unfold(observed, response, method="osb", response_error=False, **options)
    assert each.s2 == pytest.approx(3.394, abs=5e-4)
    assert np.flatnonzero(each.status == "unbounded").tolist() == each.empty_bins.tolist()
    assert len(each.empty_bins) == 3


@pytest.mark.parametrize("variable", ["mumom", "pmom", "muangle", "pangle", "thetamup"])
def test_microboone_cross_sections(variable, capsys):
    path = shared("microboone_root") / "CCNp_data_MC_cov_dataRelease.root"
    roles = {"data": "DataXsec", "response": "SmearingMatrix", "cov": "CovarianceMatrix"}
    sources = [f"--{role}={path}:{name}_{variable}" for role, name in roles.items()]
    options = "--truth-axis 0 --density --level 0.68 --seed 0 --json"
    assert execute(["unfold", *sources, *options.split()]) == 0
    found = json.loads(capsys.readouterr().out)
    with uproot.open(path) as file:
        data, smearing = file[f"DataXsec_{variable}"], file[f"SmearingMatrix_{variable}"]
    K = smearing.values().T / smearing.values(flow=True)[1:-1].sum(axis=1)
    inverted = np.linalg.solve(K, data.values() * data.axis().widths())
    assert set(found["status"]) == {"ok"}
    assert np.all((found["low"] <= inverted.clip(0)) & (inverted <= found["high"]))
    assert ("true flow bins" in str(found["notes"])) == (variable in ("mumom", "muangle"))


def neutron_dose():
    folder = shared("neutron_dose")
    K, dose, x = (
        np.loadtxt(folder / f"{name}.csv", delimiter=",")
        for name in ("response_nns_he3", "icrp_conversion_coefficients", "spectrum_step")
    )
    problem = fastsb.Problem(K, noise=fastsb.Poisson(), constraints="nonnegative")
    return problem, x * 10_000 / (K @ x).sum(), dose


def test_the_neutron_dose():
    problem, x, dose = neutron_dose()
    y = np.random.default_rng(0).poisson(problem.K @ x)
    result, ssb = (
        fastsb.interval(problem, y, dose, level=0.68, method=m, rng=0) for m in ("adaosb", "ssb")
    )
    assert ssb.low < result.low < dose @ x < result.high < ssb.high


def covers(hits, trials, level):
    return np.all(stats.binom.cdf(hits, trials, level) > FALSE_ALARM)


@pytest.mark.slow
def test_coverage_of_the_neutron_dose():
    options = {"methods": ["adaosb", "osb", "ssb"], "trials": 200, "peak_trials": 100}
    print(studies := fastsb.coverage_hunt(*neutron_dose(), level=0.68, rng=0, **options))
    for study in studies.values():
        assert covers(study["adaosb"].covered.sum(), study.trials, 0.68)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")  # a true model gets some
@pytest.mark.parametrize("true_bins", [6, 18])
@pytest.mark.parametrize("uncertain", ["response", "background"])
def test_coverage_with_a_new_simulation_and_calibration_in_each_experiment(uncertain, true_bins):
    edges, trials = np.linspace(0, 6, true_bins + 1), 300
    x = -3000 * np.diff(np.exp(-edges / 2))
    K = 0.8 * np.diff(
        ndtr((np.linspace(0, 6, 13)[:, None] - (edges[1:] + edges[:-1]) / 2) / 0.4), axis=0
    )
    background = np.full(12, 100.0 * (uncertain == "background"))
    truth = x.reshape(3, -1).sum(axis=1)

    def experiment(number):
        rng = np.random.default_rng([0, number])
        y = rng.poisson(K @ x + background)
        options = {"truth_axis": 1, "bins": [2, 4], "level": 0.68, "workers": 1}
        if uncertain == "response":
            counts = rng.poisson(K * x)
            generated = counts.sum(axis=0) + rng.poisson(x * (1 - K.sum(axis=0)))
            options |= {"truth": generated, "response": Histogram(counts, [None, edges], counts)}
            ignoring = {"response_error": False}
        else:
            # The analyst knows the error as a share of the estimate, not of the truth.
            estimate = background * (1 + 0.1 * rng.normal())
            options |= {"truth": x, "response": Histogram(K * x, [None, edges])}
            options |= {"backgrounds": {"flat": estimate}, "background_errors": 0.1}
            ignoring = {"background_errors": 0, "response_error": False}
        results = unfold(y, rng=number, **options), unfold(y, method="osb", **options | ignoring)
        return [
            [one.low[0] <= truth[1] <= one.high[0], one.high[0] - one.low[0]] for one in results
        ]

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        found = np.mean(list(threads.map(experiment, range(trials))), axis=0)
    print(f"{uncertain}, {true_bins} bins; coverage, length; osb's if ignored: {found.round(3)}")
    assert covers(round(found[0, 0] * trials), trials, 0.68)


@pytest.mark.slow
def test_a_500_by_500_response_needs_under_a_gigabyte():
    code = """
import resource, numpy as np, fastsb
from scipy.special import ndtr
rng, edges = np.random.default_rng(0), np.arange(501.0)
counts = rng.poisson(1000 * np.diff(ndtr((edges[:, None] - edges[1:] + 0.5) / 3), axis=0))
result = fastsb.hep.unfold(
    rng.poisson(counts.sum(axis=1) / 5 + 10), fastsb.hep.Histogram(counts, variances=counts),
    truth_axis=1, backgrounds={"flat": np.full(500, 10)}, background_errors=0.1, bins=[200, 250],
    level=0.68, rng=0,
)
print(result.low[0] < 10_000 * 1.1 and result.high[0] > 10_000 * 0.9)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""
    sensible, megabytes = run_python(code).split()
    print(megabytes, "MB")
    assert sensible == "True"
    assert int(megabytes) < 1000
