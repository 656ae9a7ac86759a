"""The checks of edges and of counts."""

import numpy as np
import pytest

from fastsb.common.validation import are_counts, as_edges, check_counts


def test_edges_may_be_endless_only_if_that_is_allowed():
    assert as_edges("bins", [0, 1, np.inf], infinite=True).tolist() == [0, 1, np.inf]
    with pytest.raises(ValueError, match=r"bins\[2\] is inf"):
        as_edges("bins", [0, 1, np.inf])


@pytest.mark.parametrize("edges", [[1], [1, 1], [2, 1], [0, 1]])
def test_edges_that_are_refused(edges):
    with pytest.raises(ValueError, match="bins must be two or more positive edges that increase"):
        as_edges("bins", edges, positive=True)


@pytest.mark.parametrize(
    ("value", "message"),
    [(-1, "-1, but a count cannot be negative: A"), (1e7 + 0.5, "10000000.5, but .* whole: B")],
)
def test_the_element_that_is_no_count_is_named(value, message):
    values = np.array([[0.0, 3], [2, 1]])
    assert are_counts(values)
    check_counts("y", values)
    values[1, 0] = value
    assert not are_counts(values)
    with pytest.raises(ValueError, match=rf"y\[1, 0\] is {message}"):
        check_counts("y", values, ": A", ": B")
