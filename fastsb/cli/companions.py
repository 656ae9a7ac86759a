"""The examples of the companion methods. Each prints a report, and gives a way to draw it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, Streams, Table
from ..common.reporting import format_ends
from ..inference import interval
from ..likelihoods import Poisson
from ..problem import Problem

_PARTICLES = 5000


class Demonstration(NamedTuple):
    text: str
    report: dict[str, Any]
    draw: Callable[[Any], None]  # on two axes


def sps(level: float, rng: int, workers: int | None, progress: bool | None) -> Demonstration:
    """Two bases of seven functions, for 30 points with Laplace noise."""
    from ..sps import region

    def powers(x: Floats) -> Floats:
        return np.vander(x, 7, increasing=True)

    def bumps(x: Floats) -> Floats:
        return np.exp(-(((x[:, None] - np.linspace(-1, 1, 7)) / 0.4) ** 2) / 2)

    x = np.linspace(-1, 1, 30)
    grid = np.linspace(-1, 1, 200)
    generator = Streams(rng)["noise"].generator()
    body, report, panels = [], {}, []
    for name, basis in (("polynomial", powers), ("Gaussian", bumps)):
        theta = np.linalg.lstsq(basis(grid), np.sin(3 * grid))[0]
        y, truth = basis(x) @ theta + generator.laplace(0, 0.1, len(x)), basis(grid) @ theta
        found = region(basis(x), y, level=level, rng=rng, workers=workers, progress=progress)
        bands = {kind: found.band(basis(grid), method=kind) for kind in ("ellipsoid", "narrow")}
        widths = {method: float(np.median(high - low)) for method, (low, high) in bands.items()}
        covers = found.contains(theta)
        body.append([name, "yes" if covers else "no", *(f"{one:.3g}" for one in widths.values())])
        report[name] = {"region": found, "covers": covers, "median_width": widths}
        panels.append((name, y, truth, bands))

    def draw(axes: Any) -> None:
        from ..plot import band

        for ax, (name, y, truth, bands) in zip(axes, panels, strict=True):
            ax.plot(x, y, ".", color="0.15")
            ax.plot(grid, truth, color="C3", label="truth")
            for method, ends in bands.items():
                band(grid, ends, label=f"{method} band", ax=ax)
            ax.set(title=f"{name} regressors, level {level:g}", ylim=(-2.5, 2.5))

    headers = ["regressors", "region holds the truth", "ellipsoid's band", "narrow band"]
    caption = f"sps with n = 30 and d = 7 at level {level:g}, seed {rng}; median widths"
    return Demonstration(f"{caption}\n\n{Table(body, headers).render()}", report, draw)


def toy_detector(level: float, **options: Any) -> Demonstration:
    """One simulated power law, both fitted and unfolded."""
    from ..folding import PowerLaw, ToyDetector, fit, goodness_of_fit

    detector, spectrum, seed = ToyDetector(), PowerLaw(), options["rng"]
    true_edges, detected_edges = np.geomspace(1, 100, 51), np.geomspace(0.05, 120, 41)
    events = detector.simulate(_PARTICLES, spectrum, index=2.0, rng=seed)
    counts = np.histogram(events.detected_energy, detected_edges)[0]
    K, flux = detector.response(true_edges, detected_edges), _PARTICLES / detector.LARGEST_AREA
    bounds = {"flux": (0.0, 50.0), "index": (1.0, 5.0)}
    fitted = fit(counts, K, true_edges, spectrum, bounds=bounds, level=level, **options)
    goodness = goodness_of_fit(fitted, rng=seed, progress=options["progress"])
    edges, H = true_edges[::10], np.repeat(np.eye(5), 10, axis=1)
    problem = Problem(K, noise=Poisson(), constraints="nonnegative")
    unfolded = interval(problem, counts, H, level=level, **options)
    truth, band = flux * -np.diff(1 / edges) / 0.99, fitted.band(edges)

    def draw(axes: Any) -> None:
        from ..plot import folded_band, predictive

        predictive(fitted, detected_edges, ax=axes[0])
        axes[1].stairs(truth, edges, baseline=None, color="0.15", label="truth", zorder=3)
        folded_band(fitted, unfolded, edges, ax=axes[1])

    body = [
        [f"{edges[i]:.3g} to {edges[i + 1]:.3g}", f"{truth[i]:.4g}"]
        + [
            " to ".join(format_ends(low[i], high[i]))
            for low, high in (band, (unfolded.low, unfolded.high))
        ]
        for i in range(len(H))
    ]
    table = Table(body, ["TeV", "true flux", "power law's posterior", "adaosb, with no shape"])
    caption = f"{counts.sum()} events from a power law of flux {flux:.4g} and index 2"
    report = {"counts": counts, "fit": fitted, "goodness": goodness, "edges": edges, "truth": truth}
    report |= {"band": band, "unfolded": unfolded}
    return Demonstration(f"{caption}\n\n{fitted}\n\n{goodness}\n\n{table.render()}", report, draw)


# By name: the example, and its usual level.
COMPANIONS: dict[str, tuple[Callable[..., Demonstration], float]] = {
    "sps": (sps, 0.8),
    "toy-detector": (toy_detector, 0.68),
}
