"""The published calibration: quantiles at uniform points of B. It can undercover badly."""

from itertools import islice
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..common import Floats, Streams, spans
from ..common.monte_carlo import Quantile, simulate
from ..likelihoods import BergerBoosSet, Observation
from .quantile import NOT_NEEDED, End, quantile_at


def quantile_parameters(regressor: Any) -> list[str]:
    """The names of the parameters that set a scikit-learn estimator's quantile."""
    parameters = regressor.get_params() if hasattr(regressor, "get_params") else {}
    found = []
    for path in parameters:
        name = path.rpartition("__")[2]
        owner = path.removesuffix(name)
        loss = parameters.get(owner + "loss", parameters.get(owner + "objective"))
        if (name, loss) in [("quantile", None), ("quantile", "quantile"), ("alpha", "quantile")]:
            found.append(path)
    if not found:
        raise ValueError(
            'regressor must be a scikit-learn quantile regressor, with loss="quantile" or a '
            f"`quantile` parameter, not {regressor!r}"
        )
    return found


def simulated_quantiles(
    observation: Observation, points: Floats, H: Floats, level: float, draws: int, streams: Streams
) -> Floats:
    """The quantile and its error (2, M, k) at each point, by Monte Carlo on the same noise."""
    model, pool = observation.model, observation.pool
    pool.begin("drawing", len(points) * len(H) * draws)

    def at(z: Floats) -> list[Quantile]:
        given = 1 - level, draws, streams["toys"], pool
        return [quantile_at(model, z, h, *given, independent=True) for h in H]

    return np.moveaxis(np.array(pool.branch(at, points)), -1, 0)


def predicted_quantiles(
    observation: Observation,
    training: Floats,
    points: Floats,
    H: Floats,
    level: float,
    regressor: Any,
    streams: Streams,
) -> Floats:
    """The same by regression on one draw at each training point. The errors are unknown."""
    from sklearn.base import clone
    from sklearn.ensemble import HistGradientBoostingRegressor

    if regressor is None:
        regressor = HistGradientBoostingRegressor(loss="quantile")
    model, pool = observation.model, observation.pool
    waiting, width = iter(training), model.normals_per_toy

    def toys(generator: np.random.Generator, count: int) -> Floats:
        truths = np.array(list(islice(waiting, count)))
        return model.llr_at(truths, H, generator.standard_normal((count, width)), pool)

    pool.begin("fitting", len(training))
    llr = simulate(toys, len(training), width, streams["toys"], pool, threads=False)

    features, queries = model.to_x(training), model.to_x(points)
    settings: dict[str, Any] = dict.fromkeys(quantile_parameters(regressor), level)
    for name, value in regressor.get_params().items():
        if name.endswith("random_state") and value is None:
            settings[name] = int(streams["regressor"].generator().integers(2**31))

    def predict(column: Floats) -> Floats:
        # OpenMP's threads would not heed `workers`, and would hang a process forked later.
        with threadpool_limits(1, user_api="openmp"):
            fitted = clone(regressor).set_params(**settings).fit(features, column)
            prediction = fitted.predict(queries)
        pool.advance(1)
        return prediction

    pool.begin("regression", len(H))
    quantiles = np.column_stack(pool.map(predict, llr.T))
    if not np.isfinite(quantiles).all():
        raise ValueError("the regressor predicted quantiles that are not finite")
    return np.array([np.maximum(quantiles, 0.0), np.full(quantiles.shape, np.nan)])


def global_ends(region: BergerBoosSet, points: Floats, h: Floats, quantiles: Floats) -> list[End]:
    """The ends for the largest of the quantiles (2, M)."""
    best = np.argmax(quantiles[0])
    critical = Quantile(*map(float, quantiles[:, best]))
    values = region.observation.endpoints(h[None], critical.value)[:, 0]
    return [End(float(value), critical, points[best]) for value in values]


def sliced_ends(region: BergerBoosSet, points: Floats, h: Floats, quantiles: Floats) -> list[End]:
    """The hull of the fit and of the points whose observed llr is at most their own quantile."""
    observation, mu = region.observation, points @ h
    fitted = float(h @ observation.fit.x)
    low, high = observation.endpoints(h[None], quantiles[0].max() + observation.model.tie)[:, 0]
    ends = []
    for sign, limit in ((-1.0, low), (1.0, high)):
        end = End(fitted, NOT_NEEDED)
        # Only the outermost accepted point matters, so test from the outside in.
        order = np.argsort(-sign * mu)
        order = order[(sign * mu[order] > sign * fitted) & (sign * mu[order] <= sign * limit)]
        for span in spans(len(order), observation.model.fits_per_task):
            batch = order[span]
            llr = observation.llr(h, mu[batch])
            if len(accepted := batch[llr <= quantiles[0, batch] + observation.model.tie]):
                i = accepted[0]
                end = End(float(mu[i]), Quantile(*map(float, quantiles[:, i])), points[i])
                break
        ends.append(end)
    return ends
