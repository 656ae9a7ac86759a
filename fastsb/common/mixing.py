"""Whether Markov chains have mixed, by ArviZ's diagnostics."""

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats
from .validation import as_floats


def _as_chains(draws: ArrayLike) -> Floats:
    """Chains of even length. The diagnostics halve them, and leave out a middle draw."""
    chains = as_floats("draws", draws, 2)
    if (half := chains.shape[1] // 2) < 2 or not len(chains):
        raise ValueError(f"draws must be (chains, steps) with at least 4 steps, not {chains.shape}")
    return np.hstack([chains[:, :half], chains[:, -half:]])


def r_hat(draws: ArrayLike) -> float:
    """How far Markov chains disagree, with each other or each with its own other half.

    This is the rank-normalised, split R-hat of Vehtari, Gelman, Simpson, Carpenter and Buerkner
    (2021), which sees differences in location and in spread.

    Parameters
    ----------
    draws : array_like, shape (chains, steps)
        One quantity along each chain. The two halves of a lone chain count as two chains.

    Returns
    -------
    float
        About 1 for chains that have mixed: trust them below 1.01. It is NaN if all the draws are
        equal, or for a lone chain of fewer than 8 steps.

    Raises
    ------
    ValueError
        If `draws` is not a finite matrix with at least 4 steps.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsb.chains import r_hat
    >>> draws = np.random.default_rng(0).normal(size=(4, 1000))
    >>> r_hat(draws) < 1.01
    True
    >>> draws[0] += 1
    >>> round(r_hat(draws), 1)
    1.1
    """
    from arviz_stats.base import array_stats

    chains = _as_chains(draws)
    with np.errstate(divide="ignore", invalid="ignore"):  # for chains that never move
        return float(array_stats.rhat(chains.reshape(max(len(chains), 2), -1)))


def effective_sample_size(draws: ArrayLike) -> float:
    """How many independent draws some Markov chains are worth.

    This is the bulk effective sample size of Vehtari and others (2021). The Monte Carlo error of
    a mean is about the standard deviation of the draws over its square root.

    Parameters
    ----------
    draws : array_like, shape (chains, steps)
        One quantity along each chain.

    Returns
    -------
    float
        The number for all the chains together, or NaN if all the draws are equal.

    Raises
    ------
    ValueError
        If `draws` is not a finite matrix with at least 4 steps.

    Examples
    --------
    Chains that repeat each value ten times are worth a tenth of their 10,000 draws:

    >>> import numpy as np
    >>> from fastsb.chains import effective_sample_size
    >>> draws = np.random.default_rng(0).normal(size=(4, 250)).repeat(10, axis=1)
    >>> round(effective_sample_size(draws), -3)
    1000.0
    """
    from arviz_stats.base import array_stats

    chains = _as_chains(draws)
    return float(array_stats.ess(chains)) if np.ptp(chains) else np.nan
