"""The walks, against `polytopewalk`, hopsy and each other."""

import arviz
import hopsy
import numpy as np
import pytest
from polytopewalk.dense import VaidyaWalk
from reference import Reference

import fastsb
from fastsb.common.parallel import Pool
from fastsb.common.streams import Streams
from fastsb.sampling.body import Body, rounded
from fastsb.sampling.hit_and_run import CHAINS, hit_and_run_points


@pytest.fixture(scope="module")
def polytope(unfolding):
    """The 520 x 80 polytope of the published recipe, and its Chebyshev centre."""
    return Reference(unfolding.K).polytope(unfolding.data(1)[0], 0.01, np.random.default_rng(0))


def moves(chain):
    return np.diff(chain, axis=0).any(axis=1)


def effective_samples(points, chains):
    """The median over coordinates of ArviZ's bulk effective sample size."""
    draws = points.reshape(chains, -1, points.shape[-1])
    return float(np.median([arviz.ess(draws[..., j]) for j in range(draws.shape[-1])]))


def test_vaidya_against_polytopewalk(race, table, polytope):
    A, b, centre = polytope
    start = fastsb.vaidya_walk(A, b, centre, 5000, rng=1)[-1]
    ours, theirs = race(
        "one accepted Vaidya move, 520 x 80",
        "polytopewalk 1.1",
        lambda: fastsb.vaidya_walk(A, b, start, 3000, rng=0),
        lambda: VaidyaWalk(r=0.5).generateCompleteWalk(300, start, A, b, seed=0),
        lambda *chains: [moves(chain).sum() for chain in chains],
        8,
        rounds=5,
    )

    def stride(chain):
        """The mean length of a move in the walk's own metric, which is the same everywhere."""
        lengths = []
        for i in np.flatnonzero(moves(chain))[:100]:
            S = A / (b - A @ chain[i])[:, None]
            weights = np.sum(np.linalg.qr(S)[0] ** 2, axis=1) + A.shape[1] / len(A)
            lengths.append(np.sqrt(weights @ (S @ (chain[i + 1] - chain[i])) ** 2))
        return np.mean(lengths)

    formula = 0.5 * np.sqrt(A.shape[1]) / A.size**0.25
    table.note(
        f"Length of a Vaidya move: {stride(ours):.3f}, polytopewalk's {stride(theirs):.3f}, "
        f"and {formula:.3f} by the formula"
    )
    assert stride(ours) == pytest.approx(formula, rel=0.05)


def test_hit_and_run_against_vaidya(race, table, unfolding):
    arguments = unfolding.problem, unfolding.data(1)[0]
    points, chains = race(
        "one effective sample, hit-and-run on B",
        "our Vaidya walk",
        lambda: fastsb.sample(*arguments, 16_000, sampler="hit-and-run", rng=0, workers=1),
        lambda: fastsb.sample(*arguments, 24_000, sampler="vaidya", rng=0, workers=1),
        lambda ours, theirs: (effective_samples(ours, CHAINS), effective_samples(theirs, 12)),
        100,
        rounds=1,
    )
    inside = [
        np.mean(np.sum((arguments[1] - x @ unfolding.K.T) ** 2, axis=1) <= 63.7)
        for x in (points, chains)
    ]
    table.note(
        f"Effective samples: {effective_samples(points, CHAINS):.0f} of 16,000 for hit-and-run, "
        f"and {effective_samples(chains, 12):.0f} of 24,000 for Vaidya, "
        f"of which {inside[1]:.0%} lie in B"
    )
    assert inside[0] == 1


def test_hit_and_run_against_hopsy(race, polytope):
    A, b, centre = polytope
    p = len(centre)
    body = Body(centre, np.eye(p), A, b - A @ centre, np.zeros((1, p)), np.zeros(1), 1.0)
    body = rounded(body, Pool(1))
    # hopsy gets our rounding, because its own takes longer than the sampling.
    problem = hopsy.Problem(body.faces, body.slack, starting_point=np.zeros(p))

    def theirs():
        chains = [
            hopsy.MarkovChain(problem, hopsy.UniformCoordinateHitAndRunProposal) for _ in range(4)
        ]
        rngs = [hopsy.RandomNumberGenerator(seed) for seed in range(4)]
        return hopsy.sample(chains, rngs, n_samples=1000, thinning=8 * p)[1].reshape(-1, p)

    found = race(
        "one effective sample, hit-and-run on the polytope",
        "hopsy",
        lambda: hit_and_run_points(body, 8000, Streams(0), Pool(1)),
        theirs,
        lambda ours, theirs: (effective_samples(ours, CHAINS), effective_samples(theirs, 4)),
        rounds=1,
    )
    errors = [
        x.var(axis=0) / effective_samples(x, chains)
        for x, chains in zip(found, (CHAINS, 4), strict=True)
    ]
    assert (
        np.median(np.abs(found[0].mean(axis=0) - found[1].mean(axis=0)) / np.sqrt(sum(errors)))
        < 1.5
    )
