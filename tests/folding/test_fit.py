"""`folding.fit`: its likelihood, posterior, profiles and refusals."""

import json
import warnings

import numpy as np
import pytest
from scipy import optimize, special, stats

import fastsb
from fastsb import folding
from fastsb.cli import execute
from fastsb.common import parallel
from fastsb.folding import BrokenPowerLaw, PowerLaw, ToyDetector
from fastsb.folding.evaluator import Evaluator
from fastsb.folding.likelihood import poisson_deviance
from fastsb.folding.model import FoldingModel
from fastsb.folding.posterior import Diagnostics, tabulate_priors
from fastsb.kernels.folding import hmc
from tests.folding.spectra import (
    BOUNDS,
    BROKEN,
    BROKEN_BOUNDS,
    DETECTED,
    TRUE,
    K,
    complaints_are_fine,
    power_law,
    wilks_fit,
)
from tests.helpers import FALSE_ALARM, SIGMAS, counting, shared


def shifted(scale, offset=0.0):
    return ToyDetector(scale=scale, offset=offset).response(TRUE, DETECTED)


def agrees(result, name, mean, sd, rounding=0.0):
    """Whether the draws have this mean and deviation, within their Monte Carlo errors."""
    draws = result.draws[name]
    squares = (draws - draws.mean()) ** 2
    mean_error = sd / result.diagnostics.effective_size[name] ** 0.5
    sd_error = squares.std() / fastsb.chains.effective_sample_size(squares) ** 0.5 / (2 * sd)
    return (
        abs(draws.mean() - mean) < SIGMAS * mean_error + rounding
        and abs(draws.std() - sd) < SIGMAS * sd_error + rounding
    )


@pytest.mark.parametrize(
    ("file", "scale", "largest", "flux", "index"),
    [
        ("pl", 0, 5, (1.057, 0.174), (2.040, 0.121)),
        ("bpl", 0, 20, (7.04, 0.61), (3.107, 0.085)),
        ("pl_syst", 0, 5, (0.438, 0.047), (1.055, 0.050)),
        ("pl_syst", 1.5, 5, (1.058, 0.172), (2.040, 0.119)),
    ],
)
@complaints_are_fine
def test_the_published_fits(file, scale, largest, flux, index):
    folder, true_edges = shared("toy_detector"), np.geomspace(1, 100, 51)
    edges = (
        np.geomspace(0.1, 100, 50)
        if "syst" in file
        else np.loadtxt(folder / "detected_bin_edges.txt")
    )
    counts = np.histogram(
        np.loadtxt(folder / f"events_{file}.csv", delimiter=",", skiprows=1)[:, 1], edges
    )[0]
    response = ToyDetector(scale=scale).response(true_edges, edges)
    bounds = BOUNDS | {"flux": (0, largest)}
    result = wilks_fit(counts, response, true_edges, PowerLaw(), bounds=bounds, draws=5000, rng=0)
    print(result)
    assert agrees(result, "flux", *flux, rounding=5e-3 if file == "bpl" else 5e-4)
    assert agrees(result, "index", *index, rounding=5e-4)
    assert any("index is piled at its lower" in one for one in result.complaints) == (
        index[0] < 1.1
    )


def cutoff(energy, norm, index, end=30.0):
    return norm * energy**-index * np.exp(-energy / end)


@pytest.mark.parametrize(
    ("spectrum", "response", "bounds", "options"),
    [
        (PowerLaw(), K, {"flux": (0, 5), "index": (0.9999, 1.0001)}, {}),
        (BrokenPowerLaw(), K, BROKEN_BOUNDS, {"priors": {"flux": stats.lognorm(1)}}),
        (cutoff, K, {"norm": (0, 5), "index": (1, 3), "end": (5, 50)}, {}),
        (
            PowerLaw(),
            shifted,
            BOUNDS | {"scale": (-0.1, 0.2), "offset": (0, 0.1)},
            {"calibrations": {"scale": (0, 0.1)}},
        ),
    ],
    ids=["power law", "broken, with a prior", "own", "systematics"],
)
def test_gradients_match_finite_differences(spectrum, response, bounds, options):
    rng = np.random.default_rng(0)
    counts = rng.poisson(K @ power_law(1, 2))
    model = FoldingModel(counts, response, TRUE, spectrum, bounds, 0.1, options.get("calibrations"))
    evaluator = Evaluator(model)
    priors = tabulate_priors(model, options.get("priors", {}))
    d = len(bounds)
    calibrations = model.parameters.value, model.parameters.precision
    posterior = hmc.Posterior(evaluator.folding, model.counts, model.free, *calibrations, priors)

    def at(z):
        chain = hmc.Chain(np.eye(d), np.ones(5), np.zeros(1, int), z, *np.zeros((4, d)))
        empty = (np.empty((0, width)) for width in (d, 3, d, 3))
        return hmc.run_chain(posterior, chain, False, *empty), chain.gradient

    for z in rng.normal(size=(5, d)):
        differences = [(at(z + step)[0] - at(z - step)[0]) / 2e-5 for step in 1e-5 * np.eye(d)]
        np.testing.assert_allclose(at(z)[1], differences, rtol=1e-4, atol=1e-5)
    if response is shifted:
        expected = shifted(0.037, 0.061) @ power_law(1, 2) + 0.1
        np.testing.assert_allclose(
            evaluator.each(np.array([[1, 2, 0.037, 0.061]]))[1][0], expected, rtol=5e-3
        )


@complaints_are_fine
@pytest.mark.parametrize("prior", [None, stats.norm(2.6, 0.2)])
def test_the_sampler_matches_a_grid_posterior(prior):
    counts = np.random.default_rng(0).poisson(
        K @ power_law(0.1, 2)
    )  # a few events, so it is skewed
    flux, index = np.meshgrid((np.arange(1000) + 0.5) / 500, 1 + (np.arange(200) + 0.5) / 50)
    means = power_law(flux, index) @ K.T
    weights = np.exp(np.log(means) @ counts - means.sum(axis=-1)) * (
        prior.pdf(index) if prior else 1
    )
    options = {"bounds": BOUNDS | {"flux": (0, 2)}, "priors": {"index": prior} if prior else None}
    result = wilks_fit(counts, K, TRUE, PowerLaw(), draws=10_000, rng=0, **options)
    for name, grid in (("flux", flux), ("index", index)):
        mean = np.average(grid, weights=weights)
        assert agrees(result, name, mean, np.average((grid - mean) ** 2, weights=weights) ** 0.5)
    assert result.draws["flux"].shape == (4, 10_000)


@pytest.mark.slow
@complaints_are_fine
def test_simulation_based_calibration():
    rng, ranks = np.random.default_rng(0), []
    for i in range(200):
        truth = {name: rng.uniform(*limits) for name, limits in BOUNDS.items()}
        options = {"bounds": BOUNDS, "chains": 1, "draws": 190, "warmup": 200, "workers": 1}
        result = wilks_fit(
            rng.poisson(K @ power_law(**truth)), K, TRUE, PowerLaw(), rng=i, **options
        )
        ranks.append([np.sum(result.draws[name][0, ::10] < truth[name]) for name in truth])
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column // 2, minlength=10)).pvalue > FALSE_ALARM


def test_the_profile_intervals_match_scipys_fits():
    counts = np.random.default_rng(0).poisson(K @ power_law(1, 2) + 0.2)
    result = wilks_fit(counts, K, TRUE, PowerLaw(), bounds=BOUNDS, background=0.2, rng=0)

    def deviance(flux, index):
        fitted = stats.poisson.logpmf(counts, K @ power_law(flux, index) + 0.2)
        return 2 * np.sum(stats.poisson.logpmf(counts, counts) - fitted)

    best = optimize.minimize(lambda theta: deviance(*theta), [1, 2], method="Nelder-Mead", tol=1e-9)
    assert [*result.estimate.values(), result.deviance] == pytest.approx(
        [*best.x, best.fun], rel=1e-4
    )
    for end in result.intervals["index"]:
        profile = optimize.minimize_scalar(deviance, bounds=(0.01, 5), args=(end,))
        assert profile.fun - best.fun == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def test_the_default_intervals_are_calibrated():
    # With the index fixed and one bin, the flux is a Poisson mean.
    given = [0], [[1.0]], [1, 2], PowerLaw()
    options = {"bounds": {"flux": (0, 20), "index": (2, 2)}, "rng": 0}
    with warnings.catch_warnings(action="ignore", category=fastsb.SamplingWarning):
        default, wilks = folding.fit(*given, **options), wilks_fit(*given, **options)
    linear = fastsb.interval(counting([[1]]), [0], [1], rng=0)
    assert (default.method, wilks.method) == ("adaosb", "osb")
    assert wilks.intervals["flux"] == pytest.approx((0, stats.chi2.ppf(0.95, 1) / 2), abs=1e-5)
    assert default.intervals["flux"] == pytest.approx((0, linear.high), rel=0.05)


def test_the_users_own_spectrum_gives_what_the_built_in_one_does():
    def own(energy, flux, index):
        return flux * (1 - index) * energy**-index / (100 ** (1 - index) - 1)

    counts = np.random.default_rng(0).poisson(K @ power_law(1, 2))
    bounds = BOUNDS | {"index": (1.1, 5)}
    ours = wilks_fit(counts, K, TRUE, PowerLaw(), bounds=bounds, draws=20_000, rng=0)
    theirs = wilks_fit(counts, K, TRUE, own, bounds=bounds, draws=1000, warmup=300, rng=0)
    for name, draws in ours.draws.items():
        assert theirs.intervals[name] == pytest.approx(ours.intervals[name], rel=1e-4)
        assert agrees(theirs, name, draws.mean(), draws.std())


def test_the_answer_does_not_depend_on_the_workers_and_equal_bounds_fix():
    counts = np.random.default_rng(0).poisson(K @ power_law(1, 2))
    bounds = BOUNDS | {"index": (2, 2)}
    first, second = (
        wilks_fit(counts, K, TRUE, PowerLaw(), bounds=bounds, rng=0, workers=w) for w in (1, 3)
    )
    assert first.to_json() == second.to_json()
    # With the index fixed, the flux has a gamma posterior.
    law = stats.gamma(counts.sum() + 1, scale=1 / np.sum(K @ power_law(1, 2)))
    assert list(first.draws) == ["flux"]
    assert agrees(first, "flux", law.mean(), law.std())
    assert np.ravel(first.band([1, 100], level=0.5)) == pytest.approx(
        law.ppf([0.25, 0.75]), abs=SIGMAS * 1.4 * law.std() / 4000**0.5
    )


@complaints_are_fine
def test_the_answer_does_not_depend_on_the_size_of_a_task(monkeypatch):
    counts, answers = np.random.default_rng(0).poisson(K @ power_law(1, 2)), []
    for operations in (1, 1e12):
        monkeypatch.setattr(parallel, "TASK_OPERATIONS", operations)
        result = wilks_fit(counts, K, TRUE, PowerLaw(), bounds=BOUNDS, draws=600, rng=0)
        answers.append([result.to_json(), folding.goodness_of_fit(result, toys=9, rng=0).to_json()])
    assert answers[0] == answers[1]


def test_the_deviance_at_extreme_and_impossible_means():
    means = np.array([1e-300, 1e-160, 1e-99, 0.3, 3, 1e200, 0])[:, None]
    for count in (0.0, 3.0):
        expected = 2 * special.kl_div(count, means[:, 0])
        np.testing.assert_allclose(poisson_deviance(np.array([count]), means), expected, rtol=1e-13)
        impossible = np.array([[-1e-9], [-np.inf], [np.inf], [np.nan]])
        assert np.all(poisson_deviance(np.array([count]), impossible) == np.inf)


@complaints_are_fine
def test_modelling_the_scale_shift_removes_the_bias():
    true_edges = np.geomspace(1, 100, 51)
    counts = np.histogram(
        ToyDetector(scale=1.5).simulate(20_000, PowerLaw(), index=2, rng=0).detected_energy,
        DETECTED,
    )[0]

    def response(scale):
        return ToyDetector(scale=scale).response(true_edges, DETECTED)

    def pull(limits, **options):
        bounds = {"flux": (0, 100), "index": (0.5, 5), "scale": limits}
        result = wilks_fit(
            counts, response, true_edges, PowerLaw(), bounds=bounds, rng=0, **options
        )
        return (result.draws["index"].mean() - 2) / result.draws["index"].std(), result.draws[
            "index"
        ].std()

    ignored = pull((0, 0))
    bounded = pull((0, 3))
    calibrated = pull((1, 2), calibrations={"scale": (1.5, 0.01)})
    assert ignored[0] < -20
    assert max(abs(bounded[0]), abs(calibrated[0])) < SIGMAS
    assert calibrated[1] < bounded[1]


def test_a_prior_holds_for_a_tiny_flux_within_wide_bounds():
    counts = np.random.default_rng(0).poisson(K @ power_law(1, 2))

    def fit(unit, largest):
        options = {
            "bounds": BOUNDS | {"flux": (0, largest)},
            "priors": {"flux": stats.norm(0.7 * unit, 0.02 * unit)},
        }
        return wilks_fit(counts, K / unit, TRUE, PowerLaw(), rng=0, **options)

    plain = fit(1, 5).draws["flux"] * 1e-12
    with warnings.catch_warnings(action="ignore"):
        assert agrees(fit(1e-12, 1), "flux", plain.mean(), plain.std(), rounding=plain.std() / 20)


@complaints_are_fine
def test_wide_bounds_on_the_break_do_not_hide_it():
    counts = np.histogram(
        ToyDetector().simulate(30_000, BrokenPowerLaw(), rng=0, **BROKEN).detected_energy, DETECTED
    )[0]
    narrow, wide = (
        wilks_fit(
            counts, K, TRUE, BrokenPowerLaw(), bounds=BROKEN_BOUNDS | change, draws=100, rng=0
        )
        for change in ({}, {"break_energy": (1, 1e4), "flux": (0, 1e6)})
    )
    assert wide.estimate == pytest.approx(narrow.estimate, rel=1e-3)


@pytest.mark.slow
@complaints_are_fine
def test_a_profile_reaches_the_bounds_where_a_break_can_hide():
    counts, bounds = (
        np.random.default_rng(0).poisson(K @ power_law(5, 2)),
        BROKEN_BOUNDS | {"index_above": (1, 8), "break_energy": (1, 100)},
    )
    for seed in range(3):
        options = {"bounds": bounds, "level": 0.9999, "chains": 1, "draws": 10, "warmup": 50}
        assert wilks_fit(counts, K, TRUE, BrokenPowerLaw(), rng=seed, **options).intervals[
            "index_below"
        ] == (0, 4)


def test_differences_do_not_depend_on_the_width_of_the_bounds():
    slopes = []
    for largest in (50, 1e12):
        bounds = {"norm": (0, largest), "index": (-largest, largest), "end": (0, largest)}
        model = FoldingModel(np.ones(20), K, TRUE, cutoff, bounds, None, None)
        slopes.append(Evaluator(model).with_slopes(np.array([[3.0, 0, 8]]))[1])
    np.testing.assert_allclose(*slopes, rtol=1e-4)


def test_each_diagnostic_warns():
    counts = np.random.default_rng(0).poisson(K @ power_law(1, 2))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = wilks_fit(
            counts, K, TRUE, PowerLaw(), bounds=BOUNDS | {"index": (3, 5)}, draws=10, rng=0
        )
    assert [str(one.message) for one in caught] == list(result.complaints)
    for words in ("effective sample size of flux", "index is piled at its lower bound"):
        assert words in repr(result)
    assert result.intervals["index"][0] == 3
    assert len(Diagnostics({"a": 1.02}, {"a": 1e4}, {"a": (0, 0)}, 3, 0.8, 9).complaints()) == 2

    def cliff(energy, flux):
        return flux * energy**-2.0 * (1e3 if flux > 1 else 1)

    with pytest.warns(fastsb.SamplingWarning) as caught:
        wilks_fit(
            counts, K, TRUE, cliff, bounds={"flux": (0.1, 3)}, chains=1, draws=100, warmup=50, rng=0
        )
    assert any("paths diverged" in str(one.message) for one in caught)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"K": K * (np.arange(20) != 7)[:, None]},
            r"counts\[7\] is 2, but the response and the background cannot",
        ),
        ({"counts": [2, -1] * 10}, r"counts\[1\] is -1"),
        ({"counts": [2, 0.5] * 10}, r"counts\[1\] is 0.5"),
        ({"bounds": {"flux": (0, 0), "index": (1, 5)}}, "the bounds exclude every start"),
        ({"bounds": {"flux": (0, 5)}}, r"must name the parameters \['flux', 'index'\]"),
        ({"bounds": BOUNDS | {"flux": (0, np.inf)}}, r"bounds\['flux'\]\[1\] is inf"),
        ({"bounds": BOUNDS | {"index": (5, 1)}}, "from low to high"),
        (
            {"spectrum": lambda e, flux, index: flux * np.sqrt(4 - index) / e},
            "spectrum returns nan at the energy",
        ),
        ({"bounds": BOUNDS | {"flux": (-1, 5)}}, "must not reach below zero"),
        (
            {"spectrum": BrokenPowerLaw(), "bounds": BROKEN_BOUNDS | {"break_energy": (0, 5)}},
            r"bounds\['break_energy'\] must be positive",
        ),
        ({"spectrum": PowerLaw}, r"must be PowerLaw\(\)"),
        ({"K": K[:, :5]}, "there are 20 counts and 20 true bins"),
        ({"K": -K}, "cannot be negative"),
        ({"priors": {"index": stats.uniform(2, 1)}}, "narrow the bounds to its support"),
        ({"calibrations": {"scale": (0, 1)}}, "one of the free parameters"),
    ],
)
def test_bad_input_is_named(change, message):
    given = {
        "counts": [2] * 20,
        "K": K,
        "true_edges": TRUE,
        "spectrum": PowerLaw(),
        "bounds": BOUNDS,
    }
    with pytest.raises(ValueError, match=message):
        wilks_fit(**given | change, rng=0)


@pytest.mark.parametrize("options", [{"method": "ssb"}, {"level": 1 - 1e-9}])
def test_a_method_that_cannot_serve_is_refused_before_the_chains_run(options, monkeypatch):
    monkeypatch.delattr("fastsb.folding.fitting.sample_posterior")
    with pytest.raises(ValueError, match=next(iter(options))):
        folding.fit([2] * 20, K, TRUE, PowerLaw(), bounds=BOUNDS, **options)


@complaints_are_fine
def test_without_counts_the_flux_reaches_exactly_zero():
    given = [0] * 4, np.eye(4), [1, 2, 4, 8, 16], PowerLaw()
    result = wilks_fit(*given, bounds={"flux": (0, 5000), "index": (0, 5)}, rng=0)
    assert result.intervals == {"flux": (0, pytest.approx(3.841459 / 2)), "index": (0, 5)}


def test_an_error_inside_a_chain_reaches_the_caller():
    calls = []

    def tiring(energy, flux):
        calls.append(flux)
        return flux / energy**2 if len(calls) < 3000 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        wilks_fit([2] * 20, K, TRUE, tiring, bounds={"flux": (0, 5)}, rng=0)


@pytest.mark.slow
def test_the_example(tmp_path, capsys):
    assert (
        execute(["example", "toy-detector", "--seed", "0", "--json", "--plot", f"{tmp_path}/a.pdf"])
        == 0
    )
    report = json.loads(capsys.readouterr().out)
    low, high = report["band"]
    assert np.all(
        np.subtract(high, low) < np.subtract(report["unfolded"]["high"], report["unfolded"]["low"])
    )
    assert sum(report["truth"]) == pytest.approx(5000 / ToyDetector.LARGEST_AREA)
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
