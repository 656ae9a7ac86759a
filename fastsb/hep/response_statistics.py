"""The error that a simulation of finite size leaves in the expected counts.

The events of one true bin share out among the measured bins and the misses, so a column is
multinomial. With entries of variance v, which sum to V with the misses, and probabilities K, its
covariance is proportional to

    diag(v) - v v' / V + V (K - v / V) (K - v / V)'

The last term vanishes unless the weights depend on the outcome.
"""

import numpy as np

from ..common import Floats, Ints
from ..common.validation import are_counts
from .migration import Migration
from .multinomial import Multinomial

_ROUNDING = 1e-9


def holds_probabilities(migration: Migration) -> bool:
    """Whether each column stands for one event, or the response only marks where a bin goes."""
    counts, generated = migration.counts, migration.generated
    if are_counts(counts) and counts.max() <= 1 and np.array_equal(generated, counts.sum(axis=0)):
        return True
    return bool(np.allclose(generated[counts.any(axis=0) & migration.inside], 1, atol=0.01))


def variances_of(migration: Migration) -> Floats | None:
    """Those of the response's entries, if they are known. Whole numbers are counts."""
    counts, variances = migration.counts, migration.variances
    if variances is not None and not np.array_equal(variances, counts):
        return variances if variances.any() else None
    if holds_probabilities(migration):
        return None
    return counts if are_counts(counts) else variances


def errors_of_truth(migration: Migration) -> Floats | None:
    """Those of the generated spectrum (cells,). None if the response does not show one."""
    generated = migration.generated
    if holds_probabilities(migration):
        return None
    if migration.generated_variances is not None:
        return np.sqrt(migration.generated_variances)
    if (variances := variances_of(migration)) is None:
        return np.sqrt(generated) if are_counts(generated) else np.zeros(len(generated))
    sizes = np.abs(migration.counts).sum(axis=0)
    weights = np.full(len(sizes), variances.sum() / sizes.sum())  # where no event was measured
    np.divide(variances.sum(axis=0), sizes, out=weights, where=sizes > 0)
    return np.sqrt(weights * np.abs(generated))


def error_of_means(
    migration: Migration, variances: Floats, factors: Floats, fitted: Ints
) -> tuple[Floats, Multinomial, Floats]:
    """That of `counts @ factors`: independent variances, a multinomial part, and directions."""
    counts, generated = migration.counts, migration.generated
    seen = variances.sum(axis=0)
    misses = (generated - counts.sum(axis=0)).clip(0)
    whole = seen + misses * seen / np.abs(counts).sum(axis=0).clip(1e-300)
    if (totals := migration.generated_variances) is not None:
        whole = np.where(totals >= seen, totals, whole)

    # Fakes are not divided by their own sum. Nor are counts whose truth cannot be their own count,
    # and the errors of probabilities are taken as stated.
    tied = np.isin(np.arange(len(seen)), fitted) & (seen > 0)
    if holds_probabilities(migration):
        tied[:] = False
    elif np.array_equal(variances, counts) and are_counts(counts):
        tied &= generated % 1 == 0
    independent = variances[:, ~tied] @ factors[~tied] ** 2

    v, V, f = variances[:, tied], whole[tied], factors[tied]
    uneven = migration.probabilities[:, tied] - v / V
    uneven = (uneven * f * np.sqrt(V))[:, np.abs(uneven).max(axis=0, initial=0) > _ROUNDING]
    return independent, Multinomial.of(v * f**2, V * f**2), uneven
