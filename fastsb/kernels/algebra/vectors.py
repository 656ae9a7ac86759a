"""The inner loops. Each runs over its first array, whose length is a multiple of LANES."""

from ..jit import Floats, inlined
from .lanes import LANES, first, load, magnitude, spread, store, total


@inlined
def fill(out: Floats, value: float) -> None:
    for group in range(len(out) // LANES):
        store(out, group * LANES, value)


@inlined
def copy(out: Floats, source: Floats) -> None:
    for group in range(len(out) // LANES):
        i = group * LANES
        store(out, i, load(source, i))


@inlined
def dot(u: Floats, v: Floats) -> float:
    sums = spread(0.0)
    for group in range(len(u) // LANES):
        i = group * LANES
        sums = sums + load(u, i) * load(v, i)
    return total(sums)


@inlined
def dot_and_magnitude(u: Floats, v: Floats) -> tuple[float, float]:
    """The dot product and the sum of its terms' sizes, which bounds its rounding error."""
    sums = sizes = spread(0.0)
    for group in range(len(u) // LANES):
        i = group * LANES
        terms = load(u, i) * load(v, i)
        sums, sizes = sums + terms, sizes + magnitude(terms)
    return total(sums), total(sizes)


@inlined
def add_scaled(out: Floats, scale: float, v: Floats) -> None:
    for group in range(len(out) // LANES):
        i = group * LANES
        store(out, i, load(out, i) + scale * load(v, i))


@inlined
def rotate(u: Floats, v: Floats, cosine: float, sine: float) -> None:
    for group in range(len(u) // LANES):
        i = group * LANES
        a, b = load(u, i), load(v, i)
        store(u, i, cosine * a + sine * b)
        store(v, i, cosine * b - sine * a)


@inlined
def find(v: Floats, value: float) -> int:
    """The first index at which `value` stands, or -1."""
    for group in range(len(v) // LANES):
        lane = first(load(v, group * LANES) == value)
        if lane < LANES:
            return group * LANES + lane
    return -1
