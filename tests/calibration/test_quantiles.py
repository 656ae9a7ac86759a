"""Quantiles from stratified and from weighted toys, against exact laws and independent toys."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import xlogy

import fastsb
from fastsb.calibration import splitting
from fastsb.calibration.candidates import Effort
from fastsb.calibration.quantile import draw_sample
from fastsb.calibration.sample import independent_sample
from fastsb.calibration.toys import Toys
from fastsb.common import Pool, Streams
from tests.helpers import FALSE_ALARM, SIGMAS, counting, unit_problem

FIVE_SIGMA = 2 * stats.norm.sf(5)


def two_sided():
    """Far from the bounds, the llr is a chi-square with one degree of freedom."""
    return unit_problem(np.eye(40)), np.full(40, 100.0), np.ones(40), stats.chi2(1).sf


def degenerate(p):
    """With all means at zero, each one that fluctuates up adds a degree of freedom."""
    dof = np.arange(1, p + 1)
    weights = stats.binom.pmf(dof, p, 0.5)
    return (
        unit_problem(np.eye(p)),
        np.zeros(p),
        np.ones(p),
        lambda q: weights @ stats.chi2.sf(q, dof),
    )


LAWS = {"two-sided": two_sided(), "3 at zero": degenerate(3), "60 at zero": degenerate(60)}


def samples(problem, x, h, tail, repeats):
    """As adaOSB draws them for a critical value."""
    model = problem._model
    toys = Toys.rough(model, model.functionals(h[None]).rows[0], Pool(2), tail)
    z, draws = model.feasible.locate(x), Effort.default(model, tail, None).final
    return [draw_sample(toys, z, tail, draws, Streams(seed)) for seed in range(repeats)]


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("tail", [0.31, 0.048, 0.0026, FIVE_SIGMA, 1e-8])
@pytest.mark.parametrize("repeats", [8, pytest.param(100, marks=pytest.mark.slow)])
def test_a_quantile_has_its_tail_and_an_honest_error(law, tail, repeats):
    problem, x, h, beyond = LAWS[law]
    drawn = samples(problem, x, h, tail, repeats)
    values, errors = np.transpose([one.quantile() for one in drawn])
    ratios = np.array([beyond(value) for value in values]) / tail
    error = np.sqrt(np.mean(errors**2))
    print(f"{law}, {tail:.2g}: ratio {ratios.mean():.3f} +- {stats.sem(ratios):.3f}", end=", ")
    print(f"spread {values.std(ddof=1) / error:.2f} of the reported error")
    chance = stats.t.isf(FALSE_ALARM / 2, repeats - 1) * stats.sem(ratios)
    # Among strata, the rank ceil((N + 1) t) lies up to one and a half toys on the safe side.
    by_rank = 1.5 / len(drawn[0].llr) / tail if tail > splitting.RARE else 0.0
    assert 1 - by_rank - chance < ratios.mean() < 1 + chance
    # The reported error is itself only known to a tenth or so.
    assert np.var(values) * repeats < stats.chi2.isf(FALSE_ALARM, repeats - 1) * (1.1 * error) ** 2


def test_strata_save_toys_only_where_one_direction_carries_the_llr():
    (easy,), (hard,) = (samples(*LAWS[law][:3], 0.31, 1) for law in ("two-sided", "60 at zero"))
    assert easy.draws < 1.1 * Effort.default(LAWS["two-sided"][0]._model, 0.31, None).final / 4
    assert 1000 < hard.draws < 2100


@pytest.mark.parametrize("tail", [0.01, pytest.param(1e-4, marks=pytest.mark.slow)])
@pytest.mark.parametrize("noise", ["gaussian", "poisson"])
def test_weighted_toys_agree_with_independent_ones(unfolding, tail, noise):
    K, h = unfolding.problem.K, unfolding.h
    problem = unfolding.problem if noise == "gaussian" else counting(K)
    y = np.random.default_rng(0).poisson(K @ unfolding.x)
    x = fastsb.interval(problem, y, h, level=0.68, rng=0).worst_x[1]
    weighted = np.array([one.quantile() for one in samples(problem, x, h, tail, 4)])
    model = problem._model
    toys = Toys.rough(model, model.functionals(h[None]).rows[0], Pool(2), tail)
    plain = independent_sample(toys, model.feasible.locate(x), tail, round(400 / tail), Streams(9))
    value, error = plain.quantile()
    ours, ours_error = weighted[:, 0].mean(), weighted[:, 1].mean() / 2
    print(f"{noise}, {tail:g}: {ours:.2f} +- {ours_error:.2f} against {value:.2f} +- {error:.2f}")
    assert abs(ours - value) < SIGMAS * np.hypot(error, ours_error)


@pytest.mark.parametrize("mean", [2e-6, 0.002, 0.3, 4.2])
@pytest.mark.parametrize("others", [0, 19])
def test_weighted_toys_find_the_far_steps_of_a_count(mean, others):
    """The other bins play no part in the llr, but could lead the chains astray."""
    counts, tail = np.arange(60), FIVE_SIGMA
    llr, mass = 2 * (mean - counts + xlogy(counts, counts / mean)), stats.poisson.pmf(counts, mean)
    x, eye = np.append(mean, np.resize([5, 0.01], others)), np.eye(1 + others)
    for sample in samples(counting(eye), x, eye[0], tail, 3):
        value, factor = sample.quantile().value, np.exp(SIGMAS * 0.2)  # 20% is the tail's error
        assert mass @ (llr > value + 1e-6) < factor * tail
        assert mass @ (llr > value - 1e-6) > tail / factor


def test_noise_that_is_too_much_to_keep_is_drawn_again(monkeypatch):
    (kept,) = samples(*LAWS["60 at zero"][:3], 1e-3, 1)
    monkeypatch.setattr(splitting, "_MOST_KEPT", 0)
    assert samples(*LAWS["60 at zero"][:3], 1e-3, 1)[0].quantile() == kept.quantile()


def test_too_few_draws_for_a_high_level_are_raised_or_refused():
    def interval(**options):
        method = fastsb.AdaOSB(draws=500, **options)
        return fastsb.interval(unit_problem([[1]]), [20], [1], level=0.999, method=method, rng=0)

    assert interval().critical_error.max() < 0.7  # from 500 draws it would be 1.1
    with pytest.raises(ValueError, match="draws = 500 cannot estimate"):
        interval(calibration="uniform")


@pytest.mark.parametrize("seed", range(12))
def test_no_events_on_an_uncertain_background(seed):
    """The data lie on a step of an otherwise smooth llr."""
    size = fastsb.Nuisance([3], value=1, sigma=0.3, bounds=(0, None))
    noise, least = fastsb.Poisson(), 1 - 0.3 * stats.norm.isf(0.1 / 32 / 4)
    problem = fastsb.Problem([[1]], noise=noise, constraints="nonnegative", nuisances={"b": size})
    high = fastsb.interval(problem, [0], [1], level=0.9, rng=seed).high
    # Toys without events tie with the data, so they alone accept up to this signal.
    accepted = -np.log(0.1 - 0.1 / 32) - 3 * least
    assert accepted - SIGMAS * np.sqrt(0.9 / 0.1 / 8000) < high < 2.6


def test_five_sigma_far_from_a_bound_is_the_textbook_interval():
    result = fastsb.interval(unit_problem([[1]]), [20], [1], level=1 - FIVE_SIGMA, rng=0)
    exact = stats.chi2.isf(FIVE_SIGMA - result.eta, 1)
    assert np.all(np.abs(result.critical - exact) < SIGMAS * result.critical_error)
    assert (result.low, result.high) == pytest.approx((15, 25), abs=0.2)
