"""Joint regions, and their outlines."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint
from scipy.stats import chi2

import fastsb
from tests.helpers import SIGMAS, counting, new_axes, unit_problem


def area(outline):
    (x, y), (next_x, next_y) = outline.T, np.roll(outline, -1, axis=0).T
    return (x @ next_y - y @ next_x) / 2


@pytest.mark.parametrize("coupling", [0, 0.9, 0.999])
def test_without_constraints_the_outline_is_the_ellipse_however_thin(coupling):
    K, x = np.array([[1, coupling], [coupling, 1]]) * [1, 1e4], np.array([5, 7e-4])
    outline = fastsb.region(unit_problem(K, None), K @ x, np.eye(2), level=0.9).outline()
    assert np.sum(((outline - x) @ K.T) ** 2, axis=1) == pytest.approx(chi2.ppf(0.9, 2), rel=1e-5)
    assert area(outline) == pytest.approx(np.pi * chi2.ppf(0.9, 2) / np.linalg.det(K), rel=0.02)


def test_far_from_the_bounds_the_search_finds_that_circle():
    found = fastsb.region(unit_problem(np.eye(2)), [20, 30], np.eye(2), level=0.68, rng=0)
    error = np.sqrt(0.31 * 0.69 / 8000) / chi2.pdf(chi2.isf(0.31, 2), 2)
    radii = np.sum((found.outline(6) - [20, 30]) ** 2, axis=1)
    assert radii == pytest.approx(chi2.isf(0.31, 2), abs=SIGMAS * error)


@pytest.mark.parametrize("method", ["adaosb", "osb", "ssb"])
@pytest.mark.parametrize(
    ("problem", "H"),
    [
        (unit_problem(np.eye(3)), np.eye(3)[:2]),
        (counting(np.eye(3), background=20), np.eye(3)[:2]),
        (unit_problem(np.eye(3)), fastsb.Ratio(np.eye(3)[:2], [1, 1, 1])),
    ],
)
def test_the_outline_parts_what_the_region_holds_from_the_rest(problem, H, method):
    y = problem.background + np.array([0, 12, 15])
    found = fastsb.region(problem, y, H, level=0.68, method=method, rng=0)
    outline = found.outline(5)
    middle = outline.mean(axis=0)
    assert found.contains(middle + 0.8 * (outline - middle)).all()
    assert not found.contains(middle + 1.25 * (outline - middle)).any()
    assert outline[:, 0].min() == pytest.approx(0, abs=1e-3)  # it ends at the bound


def test_the_outline_follows_the_bound_of_an_empty_bin():
    """Towards that bound the llr falls."""
    outline = fastsb.region(counting(np.eye(2)), [0, 2], np.eye(2), level=0.68, rng=0).outline(8)
    on_bound = outline[outline[:, 0] < 1e-3, 1]
    assert on_bound.min() < 2.001
    assert on_bound.max() > 2.5


@pytest.mark.parametrize(
    ("problem", "y", "method"),
    [
        (counting(np.eye(2)), [0, 0], "adaosb"),
        (unit_problem(np.eye(2)), [-1, -1], "adaosb"),
        (unit_problem(np.eye(2)), [-2, -2], "adaosb"),
        (unit_problem(np.eye(2)), [5, -1.45], "ssb"),
    ],
)
def test_in_a_corner_the_outline_is_still_the_edge(problem, y, method):
    found = fastsb.region(problem, y, np.eye(2), level=0.68, method=method, rng=0)
    outline, best = found.outline(8), np.maximum(y, 0)
    assert np.abs(outline - best).max(axis=1).min() < 1e-3 * np.ptp(outline)
    farthest = outline[outline[:, 1].argmax()] - best
    assert found.contains(best + np.outer([0.6, 1.6], farthest)).tolist() == [True, False]


@pytest.mark.parametrize(
    ("problem", "H", "cause"),
    [
        (unit_problem([[1, -1], [2, -2]]), np.eye(2), "unbounded"),
        (unit_problem(np.eye(2)), [[1, 1], [2, 2]], "no area"),
        (unit_problem(np.eye(2), LinearConstraint([1, 1], 9, 9)), np.eye(2), "no area"),
        (unit_problem(np.eye(2)), fastsb.Ratio(np.eye(2), [1, 1]), "no area"),
        (unit_problem(np.eye(2)), [[1, 0], [0, 1], [1, 1]], "for two functionals"),
    ],
)
def test_a_region_without_an_outline_says_why(problem, H, cause):
    with pytest.raises(ValueError, match=cause):
        fastsb.region(problem, [3, 6], H).outline()


def test_the_figures_show_what_was_found():
    given = unit_problem(np.eye(2)), [1, 6]
    found = fastsb.region(*given, np.eye(2), method="osb")
    ax = fastsb.plot.region(found, points=8, truth=[1, 5], ax=new_axes())
    assert ax.patches[0].get_xy()[:-1] == pytest.approx(found.outline(8))
    curve = fastsb.confidence_curve(*given, [1, 0], [2, -1, 1, 40], method="osb")
    line, *_, arrows = fastsb.plot.confidence_curve(curve, ax=new_axes()).lines[:-2]
    assert line.get_ydata()[1:3].tolist() == pytest.approx([1, chi2.sf(1, 1)])
    assert arrows.get_xdata().tolist() == [-1, 40]
