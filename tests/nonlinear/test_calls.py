"""How users' functions are called, and what their faults give."""

import _thread
import pickle
import signal
import threading
import time

import numba
import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint

import fastsb
from fastsb import Forward, Functional, Gaussian, Problem
from fastsb.likelihoods.nonlinear import toys
from fastsb.solvers.nonlinear import Accuracy
from tests.helpers import ends
from tests.nonlinear import problems
from tests.nonlinear.problems import decay_data, decay_problem, decays, decays_jacobian

TRUTH, RATE = [5, 0.5, 5, 3], [0, 1, 0, 0]
Y = decay_data(TRUTH)
UNIT = {"noise": Gaussian(sigma=1), "constraints": None}


def osb(problem, y=Y, h=RATE):
    return fastsb.interval(problem, y, h, method="osb")


@pytest.mark.parametrize(
    "functions",
    [
        (problems.plain_decays, problems.plain_decays_jacobian),
        (problems.plain_decays, None),
        (decays, None),
        (lambda x: decays(x[:, :]), lambda x: decays_jacobian(x[:, :])),
        (lambda x: list(problems.plain_decays(x)), None),
    ],
    ids=["plain", "differences", "batched differences", "batches only", "a list"],
)
def test_each_form_gives_the_same_interval(functions):
    np.testing.assert_allclose(
        ends(osb(decay_problem(*functions))), ends(osb(decay_problem())), 1e-6
    )


def test_a_function_with_few_digits_gets_larger_differences():
    found = osb(decay_problem(lambda x: decays(x).astype(np.float32), None))
    np.testing.assert_allclose(ends(found), ends(osb(decay_problem())), 1e-3)


def test_differences_that_are_too_long_at_the_best_fit_are_refused():
    forward = Forward(lambda x: np.append(x, 10 * np.tanh((x - 500) / 1e-4)), start=[1])
    with pytest.raises(ValueError, match=r"bends too sharply for differences in x\[0\]"):
        osb(Problem(forward, noise=Gaussian(sigma=1), constraints="nonnegative"), [500, 5], [1])


def test_a_batch_function_gets_batches_and_every_point_is_counted():
    sizes = []

    def watched(x):
        sizes.append(len(np.atleast_2d(x)))
        return decays(x)

    problem = decay_problem(watched, None)
    sizes.clear()
    result = fastsb.interval(problem, Y, RATE, level=0.68, rng=0)
    assert result.evaluations == sum(sizes) > 20 * len(sizes)
    assert f"{result.evaluations:,} evaluations" in str(result)
    again = fastsb.interval(problem, Y, RATE, level=0.68, rng=0, workers=1)
    assert again.to_dict() == result.to_dict()


def test_a_batch_over_the_wrong_axis_is_not_trusted():
    problem = Problem(Forward(lambda x: x / np.sum(x) + x, start=[1, 2]), **UNIT)
    assert osb(problem, [1.25, 3.75], [1, 0]).fit == pytest.approx([1, 3], abs=1e-4)


def test_a_function_that_branches_on_its_point_gets_no_batch():
    problem = Problem(Forward(lambda x: x if x[0] < 1e3 else x**2 / 1e3, start=[1]), **UNIT)
    mu = np.linspace(10, 2000, 30)
    exact = (np.where(mu < 1e3, mu, mu**2 / 1e3) - 5) ** 2
    np.testing.assert_allclose(fastsb.llr(problem, np.full((30, 1), 5), [1], mu), exact, 1e-9)


def test_a_function_may_reuse_its_array_and_change_its_argument():
    out = np.empty(len(Y))

    def untidy(x):
        out[:] = problems.plain_decays(x)
        x[:] = np.nan
        time.sleep(0)  # lets another thread in
        return out

    found = fastsb.interval(decay_problem(untidy, None), Y, RATE, method="osb", workers=2)
    np.testing.assert_allclose(ends(found), ends(osb(decay_problem())), 1e-6)


def test_a_compiled_function_runs_without_the_lock_and_its_faults_are_named():
    @numba.njit
    def cube(x):
        if x[0] > 1000:
            raise ArithmeticError("too far")
        return x**3

    problem = Problem(Forward(cube, start=[1]), **UNIT)
    with fastsb.functions.calls.lock_of(cube):  # which any call from Python would wait for
        assert osb(problem, [27], [1]).high == pytest.approx((27 + 1.959964) ** (1 / 3))
    with pytest.raises(ValueError, match=r"raised ArithmeticError\('too far'\) at x = \[1\d\d\d"):
        osb(problem, [1e10], [1])


def beyond(limit, then):
    return lambda x: then(x) if x[0] > limit else x.copy()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (beyond(100, lambda x: 1 // 0), r"raised ZeroDivisionError.* at x = \[\d\d\d"),
        (beyond(100, lambda x: x * np.nan), r"gave NaN at x = \[\d\d\d.*tighten"),
        (beyond(100, lambda x: x * np.inf), r"gave inf at x = \[(100|99\.99)"),
        (beyond(100, lambda x: np.append(x, 1)), r"shape \(2,\), not \(1,\), at x = \[\d\d\d"),
        (beyond(100, lambda x: None), r"returned None, which is no array"),
        (lambda x: x * 1j, r"no array of real numbers, at x = \[1\]"),
        (lambda x: np.ones((2, 2)), r"shape \(2, 2\), which is no vector, at x = \[1\]"),
        (np.sqrt, r"gave NaN at x = \[-"),
        (lambda x: x + np.random.default_rng().normal(), r"not smooth in x\[0\]"),
    ],
)
def test_a_fault_names_its_cause_and_its_point(function, message):
    with pytest.raises(ValueError, match=message) as caught:
        osb(Problem(Forward(function, start=[1]), **UNIT), [500], [1])
    assert caught.value.x.shape == (1,)


def test_the_faults_of_a_functional():
    problem = Problem(np.eye(2), **UNIT)
    for h, message in [
        (Functional(lambda x: np.log(x[0])), "the functional gave .* at x"),
        (Functional(np.prod, lambda x: x), r"its gradient is wrong"),
        (Functional(lambda x: x[2]), "the functional raised IndexError"),
        (np.prod, r"pass it as fastsb\.Functional"),
    ]:
        with pytest.raises(ValueError, match=message):
            osb(problem, [0.5, 2], h)


@pytest.mark.parametrize(
    ("jacobian", "message"),
    [
        (lambda x: decays_jacobian(x) * [1, 1, 1, -1], r"wrong: .* in x\[3\], but differences"),
        (lambda x: decays_jacobian(x) * [1, 1.01, 1, 1], r"wrong: .* in x\[1\]"),
        (lambda x: decays_jacobian(x) * [1, 1, 0, 1], r"wrong: it gives 0 for .* in x\[2\]"),
        (lambda x: decays_jacobian(problems.DECAY_START), "wrong"),  # right at the start alone
        (lambda x: decays_jacobian(x).T, r"shape \(4, 30\), not \(30, 4\), at x .*; transpose"),
        (lambda x: decays_jacobian(x) * np.nan, r"jacobian gave NaN in entry 0, 0 at x = \[4, "),
    ],
)
def test_a_wrong_jacobian_is_refused(jacobian, message):
    with pytest.raises(ValueError, match=message):
        decay_problem(decays, jacobian)


@pytest.mark.parametrize(
    ("start", "constraints", "message"),
    [
        ([1, -2], "nonnegative", r"constraints at x = \[1, -2\]: x\[1\] must lie from 0 to inf"),
        ([[1, 1], [1, 3]], Bounds(0, 2), r"at x = \[1, 3\]"),
        ([1, 2], LinearConstraint([1, 1], ub=2), r"does not meet the constraints at x = \[1, 2\]"),
        ([1, np.nan], None, r"start\[1\] is nan"),
        (np.ones(501), None, "limit of 500"),
    ],
)
def test_a_bad_start_is_refused(start, constraints, message):
    with pytest.raises(ValueError, match=message):
        Problem(Forward(np.sin, start=start), noise=Gaussian(sigma=1), constraints=constraints)


def test_a_fit_that_does_not_converge_names_its_point():
    def winding(x):  # a valley far too narrow and too long to follow
        return np.stack([1e7 * (x[..., 1] - np.sin(x[..., 0])), x[..., 0]], axis=-1)

    with pytest.raises(fastsb.SolverError, match=r"did not converge, and stopped at x = \["):
        osb(Problem(Forward(winding, start=[1, 1]), **UNIT), [0, 1000], [1, 0])


def test_a_failed_toy_never_lowers_a_quantile(monkeypatch):
    def quantiles():
        given = decay_problem(), TRUTH, RATE
        return [fastsb.null_quantile(*given, level=q, draws=400, rng=0) for q in (0.2, 0.68, 0.95)]

    sound = quantiles()
    monkeypatch.setattr(toys, "_GAUSSIAN", Accuracy(1e-5, 2))
    with pytest.raises(fastsb.SolverError, match=r"simulated data set did not converge.* at x ="):
        quantiles()
    monkeypatch.setattr(toys, "_SHARE_OF_FAILURES", 1.0)
    failing = quantiles()
    assert np.all(np.subtract(failing, sound) >= -1e-4)
    assert failing[-1] > 2 * sound[-1]


def test_ctrl_c_ends_the_calls(request):
    # A job in the background ignores it.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    calls, is_armed = [], threading.Event()

    def slow(x):
        if is_armed.is_set():
            calls.append(0)
            if len(calls) == 5:
                _thread.interrupt_main()
                time.sleep(0.5)
        return problems.plain_decays(x)

    problem = decay_problem(slow, None)
    is_armed.set()
    with pytest.raises(KeyboardInterrupt):
        fastsb.interval(problem, Y, RATE, rng=0)
    time.sleep(0.7)
    assert len(calls) == 5


@pytest.mark.parametrize(
    "call",
    [
        lambda *given: fastsb.interval(*given, method=fastsb.PO([1, 1])),
        lambda *given: fastsb.interval(*given, method=fastsb.Affine([1, 1])),
        lambda *given: fastsb.interval(*given, method="sps"),
        lambda *given: fastsb.interval(*given, method=fastsb.AdaOSB(calibration="uniform")),
        lambda *given: fastsb.hypothesis_test(*given, 1, method=fastsb.AdaOSB(sampler="vaidya")),
        fastsb.pratt_bound,
    ],
)
def test_what_needs_linearity_refuses(call):
    with pytest.raises(ValueError, match="needs a linear model"):
        call(Problem(Forward(np.sinh, start=[1, 1]), **UNIT), [1, 2], [1, 0])
    with pytest.raises(ValueError, match="needs a linear model"):
        call(Problem(np.eye(2), **UNIT), [1, 2], Functional(np.prod))


def test_other_refusals(tmp_path):
    problem = decay_problem()
    for call, message in [
        (lambda: Problem(np.sinh, **UNIT), r"pass it as fastsb\.Forward"),
        (
            lambda: Problem(problem.K, noise=fastsb.Symmetric(), constraints=Bounds(0, 50)),
            "Poisson",
        ),
        (lambda: decay_problem(lambda t, a, b: a, None), "as one vector"),
        (lambda: fastsb.region(problem, Y, [Functional(np.sum)] * 2), "pass one Functional"),
        (lambda: osb(problem, Y[1:]), "30 values of the forward function"),
        (lambda: fastsb.sample(problem, Y, 10), "needs a linear model"),
        (lambda: problem.save(tmp_path / "problem.json"), "holds no code"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert osb(pickle.loads(pickle.dumps(problem))).low == osb(problem).low
