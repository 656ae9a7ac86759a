"""The folded fit's sampler against NumPyro's NUTS, on the same posterior."""

import arviz
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro import distributions
from numpyro.infer import NUTS

from fastsb import folding

CHAINS, WARMUP, DRAWS = 4, 1000, 5000
EDGES, DETECTED = np.geomspace(1, 100, 51), np.geomspace(0.05, 120, 51)


def numpyro_sampler(counts, K):
    """One compiled function for the warm-up and the draws, so that no call compiles again."""

    def model():
        flux = numpyro.sample("flux", distributions.Uniform(0, 5))
        index = numpyro.sample("index", distributions.Uniform(1, 5))
        integral = EDGES ** (1 - index)
        means = K @ (flux * jnp.diff(integral) / (integral[-1] - integral[0]))
        numpyro.factor("counts", jnp.sum(counts * jnp.log(means) - means))

    @jax.jit
    def chain(key):
        sampler = numpyro.infer.MCMC(
            NUTS(model, dense_mass=True), num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False
        )
        sampler.run(key)
        return sampler.get_samples()

    def sample():
        chains = [chain(jax.random.PRNGKey(i)) for i in range(CHAINS)]
        return {name: np.array([one[name] for one in chains]) for name in chains[0]}

    return sample


def test_effective_samples(race):
    numpyro.enable_x64()
    detector, spectrum = folding.ToyDetector(), folding.PowerLaw()
    counts = np.histogram(
        detector.simulate(500, spectrum, index=2, rng=0).detected_energy, DETECTED
    )[0]
    K, bounds = detector.response(EDGES, DETECTED), {"flux": (0, 5), "index": (1, 5)}
    options = {"chains": CHAINS, "warmup": WARMUP, "draws": DRAWS, "method": "osb", "workers": 1}
    ours, theirs = race(
        "one effective sample, a folded power law",
        "NumPyro's NUTS",
        lambda: folding.fit(counts, K, EDGES, spectrum, bounds=bounds, rng=0, **options).draws,
        numpyro_sampler(counts, K),
        units=lambda *both: [float(min(map(arviz.ess, draws.values()))) for draws in both],
        target=5,
        rounds=5,
    )
    for name in bounds:
        assert ours[name].mean() == pytest.approx(theirs[name].mean(), abs=0.06 * ours[name].std())
