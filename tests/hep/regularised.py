"""D'Agostini's and Tikhonov's methods as analysts run them, to compare with.

Both unfold the fine bins, after taking out the backgrounds and the simulated share of events from
outside the range. Their errors add the statistics, the shifts, the backgrounds and the luminosity
in quadrature. Neither has a term for the dependence on the simulation's shape.
"""

import numpy as np

STEPS = 4  # RooUnfold's default


def dagostini(K, y, prior, sigma):
    x = prior
    for _ in range(STEPS):
        x = x * (y / (K @ x) @ K) / K.sum(axis=0)
    return x


def _tikhonov_matrix(K, prior, sigma, strength):
    """The penalty is on the curvature of the ratio to the simulation."""
    design, bends = K * prior / sigma[:, None], np.diff(np.eye(len(prior)), 2, axis=0)
    return np.linalg.solve(design.T @ design + strength * bends.T @ bends, design.T)


def tikhonov_for(K, prior, sigma):
    """With the strength that gives the least mean global correlation, as in TUnfold."""

    def correlation(strength):
        matrix = _tikhonov_matrix(K, prior, sigma, strength)
        cov = matrix @ matrix.T
        precision = np.linalg.inv(cov + 1e-12 * np.diag(np.diag(cov)))
        return np.mean(np.sqrt((1 - 1 / (np.diag(cov) * np.diag(precision))).clip(0)))

    strength = min(np.geomspace(1, 1e6, 25), key=correlation)
    return lambda K, y, prior, sigma: (
        prior * (_tikhonov_matrix(K, prior, sigma, strength) @ (y / sigma))
    )


def cross_sections(arguments, wide_bins):
    """For each method, its values and their standard deviations in the wide bins."""
    y, prior = arguments["data"].values(), arguments["truth"].values()
    luminosity, luminosity_error, _ = arguments["luminosity"]
    fakes = arguments["measured"].values() - arguments["response"].values(flow=True).sum(1)[1:-1]
    sigma = np.sqrt(y + 1 + arguments["response"].variances().sum(axis=1))

    def unfolded(method, template=arguments, y=y):
        counts = template["response"].values()
        purity = counts.sum(axis=1) / (template["response"].values(flow=True).sum(1)[1:-1] + fakes)
        signal = purity * (y - sum(one.values() for one in template["backgrounds"].values()))
        x = method(counts / prior, signal, prior, purity * sigma)
        return x.reshape(wide_bins, -1).sum(axis=1) / luminosity

    def with_errors(method):
        value, moves = unfolded(method), [*np.diag(sigma), luminosity_error * y]
        for name, error in arguments["background_errors"].items():
            moves.append(error * arguments["backgrounds"][name].values())
        parts = [(unfolded(method, y=y + 1e-3 * move) - value) / 1e-3 for move in moves]
        for sides in arguments["shifts"].values():
            parts.append((unfolded(method, sides["up"]) - unfolded(method, sides["down"])) / 2)
        return value, np.linalg.norm(parts, axis=0)

    tikhonov = tikhonov_for(arguments["response"].values() / prior, prior, sigma)
    return {"D'Agostini": with_errors(dagostini), "Tikhonov": with_errors(tikhonov)}
