"""The llr and the endpoints, against the reference and the fastest peers."""

import clarabel
import cvxpy as cp
import daqp
import numpy as np
import pytest
import scipy.sparse
from problems import LEVEL, Setting
from reference import Reference
from scipy.optimize import LinearConstraint, nnls

import fastsb
from fastsb.common.parallel import Pool
from fastsb.common.streams import Streams

BATCH = 2000


def race_llr(race, setting, work, rival, their_llr, size, target=None, tolerance=1e-5):
    data = setting.data(BATCH)
    ours, theirs = race(
        work,
        rival,
        lambda: setting.llr(data),
        lambda: [their_llr(y, setting.h, setting.mu) for y in data[:size]],
        (BATCH, size),
        target,
    )
    solved = np.isfinite(theirs)  # a rival that gives up has no answer to compare
    assert solved.mean() > 0.5
    assert ours[:size][solved] == pytest.approx(np.array(theirs)[solved], abs=tolerance)


def test_llr_against_ecos(race, unfolding):
    race_llr(race, unfolding, "one llr", "CVXPY, ECOS", Reference(unfolding.K).llr, 10, 300, 1e-3)


def test_llr_against_nnls(race, unfolding):
    data = unfolding.data(BATCH)
    _, norms = race(
        "one llr (two fits)",
        "one nnls fit",
        lambda: unfolding.llr(data),
        lambda: [nnls(unfolding.K, y)[1] for y in data[:200]],
        (BATCH, 200),
        7,
    )
    assert unfolding.interval(data[0], method="osb").s2 == pytest.approx(norms[0] ** 2)


def test_llr_against_daqp(race, unfolding):
    scale = np.linalg.norm(unfolding.K, axis=0)
    K, p = unfolding.K / scale, len(scale)
    gram, sense = K.T @ K, np.append(np.zeros(p), 5).astype(np.intc)

    def llr(y, h, mu):
        lower, upper = np.append(np.zeros(p), mu), np.append(np.full(p, 1e30), mu)
        # K'K is singular, which DAQP meets with proximal iterations.
        options = {"eps_prox": 1e-6, "iter_limit": 100_000}
        free = daqp.solve(
            gram, -K.T @ y, np.zeros((0, p)), upper[:p], lower[:p], sense[:p].copy(), **options
        )[0]
        pinned = daqp.solve(
            gram,
            -K.T @ y,
            (h / scale)[None],
            upper,
            lower,
            sense.copy(),
            primal_start=free,
            **options,
        )[0]
        return np.sum((y - K @ pinned) ** 2) - np.sum((y - K @ free) ** 2)

    race_llr(race, unfolding, "one llr", "DAQP, called directly", llr, 50, tolerance=1e-3)


def test_llr_against_clarabel(race, unfolding):
    scale = np.linalg.norm(unfolding.K, axis=0)
    K, p = unfolding.K / scale, len(scale)
    gram, settings = scipy.sparse.triu(K.T @ K, format="csc"), clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_rel = False, 1e-10
    rows = scipy.sparse.csc_array(np.vstack([-np.eye(p), unfolding.h / scale]))
    bounds, cones = rows[:p], [clarabel.NonnegativeConeT(p), clarabel.ZeroConeT(1)]

    def llr(y, h, mu):
        limits = np.append(np.zeros(p), mu)
        free = clarabel.DefaultSolver(gram, -K.T @ y, bounds, limits[:p], cones[:1], settings)
        pinned = clarabel.DefaultSolver(gram, -K.T @ y, rows, limits, cones, settings)
        pinned, free = pinned.solve(), free.solve()
        solved = pinned.status == free.status == clarabel.SolverStatus.Solved
        return 2 * (pinned.obj_val - free.obj_val) if solved else np.nan

    race_llr(race, unfolding, "one llr", "Clarabel, called directly", llr, 20, tolerance=1e-4)


def test_llr_with_shape_constraints(race, jets60):
    # Clarabel needs x in units near one to reach this accuracy.
    unit = jets60.x.mean()
    reference = Reference(
        jets60.K * unit, lambda x: [x >= 0, cp.diff(x) <= 0, cp.diff(x, 2) >= 0], "CLARABEL"
    )
    work = "one llr, decreasing and convex, jets60"
    race_llr(
        race,
        jets60,
        work,
        "CVXPY, Clarabel",
        lambda y, h, mu: reference.llr(y, h, mu / unit),
        8,
        100,
        1e-4,
    )


def test_llr_with_general_rows(race):
    rng = np.random.default_rng(0)
    K, A, h = rng.normal(size=(40, 60)), rng.normal(size=(120, 60)), rng.normal(size=60)
    # The truth lies so near the faces that the noise presses on dozens of them.
    b = rng.exponential(0.3, size=120)
    setting = Setting(K, np.zeros(60), h[None], h, LinearConstraint(A, ub=b))
    reference = Reference(K, lambda x: [A @ x <= b], "CLARABEL")
    race_llr(
        race, setting, "one llr, 120 rows, 60 unknowns", "CVXPY, Clarabel", reference.llr, 8, 30
    )


def test_osb_in_a_batch(race, unfolding):
    data, reference = unfolding.data(40), Reference(unfolding.K)
    ours, theirs = race(
        "one osb interval of ten",
        "CVXPY, ECOS",
        lambda: [unfolding.interval(y, h=unfolding.H, method="osb") for y in data],
        lambda: reference.osb(data[0], unfolding.H, LEVEL),
        (400, 10),
        100,
    )
    assert np.all(
        np.abs(np.transpose([ours[0].low, ours[0].high]) - theirs) < 1e-3 * np.diff(theirs)
    )


def test_iterations(table, unfolding):
    model = unfolding.problem._model
    h = model.functionals(unfolding.h[None]).rows[0]
    worst = unfolding.interval(unfolding.data(1)[0]).worst_x[1]
    for name, x in (("the smooth truth", unfolding.x), ("a worst truth", worst)):
        normals = Streams(0).generator().standard_normal((BATCH, len(unfolding.K)))
        draws = model.null(model.feasible.locate(x), h, Pool(1))(normals)
        table.note(f"Iterations for one llr at {name}: {draws.iterations / BATCH:.1f}")
        data = unfolding.K @ x + normals
        assert draws.llr == pytest.approx(
            fastsb.llr(unfolding.problem, data, unfolding.h, unfolding.h @ x), abs=1e-8
        )
