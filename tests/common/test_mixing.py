"""R-hat and the effective sample size, at the edges where we promise more than ArviZ does."""

import numpy as np
import pytest

from fastsb.common.mixing import effective_sample_size, r_hat

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
both = pytest.mark.parametrize("diagnostic", [r_hat, effective_sample_size])


@both
@pytest.mark.parametrize("draws", [np.full((4, 100), 0.1), np.ones((1, 9)), [[0, 0, 1, 0, 0]] * 2])
def test_constant_chains_give_nan(diagnostic, draws):
    assert np.isnan(diagnostic(draws))


def test_chains_that_are_stuck_apart_have_not_mixed():
    draws = np.arange(4.0)[:, None] * np.ones(100)
    assert r_hat(draws) > 100
    assert effective_sample_size(draws) < 10


def test_a_lone_chain_is_compared_with_itself():
    draws = np.random.default_rng(0).normal(size=(1, 2001))
    assert r_hat(draws) < 1.01
    assert r_hat(draws + np.linspace(0, 2, 2001)) > 1.05


@both
def test_the_units_do_not_matter(diagnostic):
    draws = np.random.default_rng(0).normal(size=(4, 100)).cumsum(axis=1)
    assert diagnostic(draws * 2.0**-100) == diagnostic(draws)


@both
@pytest.mark.parametrize(
    ("draws", "message"),
    [
        (np.ones(9), "must be a matrix"),
        (np.ones((9, 3)), "at least 4 steps"),
        (np.ones((0, 9)), "at least 4 steps"),
        ([[1, 2, np.nan, 4]], r"draws\[0, 2\] is nan"),
    ],
)
def test_bad_input_is_named(diagnostic, draws, message):
    with pytest.raises(ValueError, match=message):
        diagnostic(draws)
