"""What a smooth test tests: a distribution, or a family that is fitted to each sample."""

from typing import Any

import numpy as np

from ..common import Floats, Pool, as_floats
from ..common.distributions import draw_from
from .coefficients import Coefficients
from .laws import binned_cells, discrete_cells, to_uniform


class Hypothesis:
    """The data and each simulated sample take the same steps, from points to coefficients."""

    def __init__(
        self, dist: Any, edges: Floats | None, order: int, fit: Any, fit_counts: Any
    ) -> None:
        self._dist, self._edges, self._order = dist, edges, order
        self._fit, self._fit_counts = fit, fit_counts
        self._name = "fit" if fit_counts is None else "fit_counts"
        self.estimator = fit if fit_counts is None else fit_counts
        if self.estimator is not None and not (callable(self.estimator) and callable(dist)):
            raise ValueError(
                f"with {self._name}, a function, dist must be a family such as stats.norm"
            )

    def fitted_to(self, sample: Floats) -> tuple[Any, tuple[float, ...]]:
        """The law that this sample is compared with, and its fitted parameters."""
        if self.estimator is None:
            return self._dist, ()
        result = f"the result of {self._name}"
        fitted = as_floats(result, np.ravel(self.estimator(sample)), 1).tolist()
        try:
            law = self._dist(*fitted)
        except TypeError as error:
            raise ValueError(f"dist must take {result} by position: {error}") from error
        if (self._fit if self._is_binned(law) else self._fit_counts) is not None:
            raise ValueError(
                "fit takes points, and fit_counts the counts in bins: this is the other kind"
            )
        return law, tuple(fitted)

    def coefficients(
        self, sample: Floats, law: Any, generator: np.random.Generator, pool: Pool
    ) -> Coefficients:
        if self._is_binned(law):
            return Coefficients.of_cells(binned_cells(law, sample, self._edges), self._order)
        if (cells := discrete_cells(law, sample)) is not None:
            return Coefficients.of_cells(cells, self._order)
        u = to_uniform("sample", law, sample, generator)
        return Coefficients.of_uniforms(u, self._order, pool)

    def refitted_deviance(
        self, law: Any, like: Coefficients, penalty: float, pool: Pool, rng: np.random.Generator
    ) -> float:
        """That of a sample from `law`, as large as the one that `like` is of, after its own fit."""
        if self._is_binned(law) and like.cells:
            sample = rng.multinomial(like.size, like.cells.masses).astype(float)
        else:
            sample = draw_from(law, like.size, rng)
        return self.coefficients(sample, self.fitted_to(sample)[0], rng, pool).deviance(penalty)

    def _is_binned(self, law: Any) -> bool:
        return self._edges is not None or isinstance(law, np.ndarray | list | tuple)
