"""The problems that the benchmarks run on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

import fastsb
from fastsb.common.arrays import Floats

LEVEL = 0.68


@dataclass
class Setting:
    """A whitened problem with its truth."""

    K: Floats
    x: Floats
    H: Floats
    h: Floats
    constraints: Any = "nonnegative"

    def __post_init__(self) -> None:
        noise = fastsb.Gaussian(sigma=1)
        self.problem = fastsb.Problem(self.K, noise=noise, constraints=self.constraints)
        self.mu = float(self.h @ self.x)

    def data(self, size: int) -> Floats:
        return self.K @ self.x + np.random.default_rng(0).normal(size=(size, len(self.K)))

    def llr(self, data: Floats, workers: int = 1) -> Any:
        return fastsb.llr(self.problem, data, self.h, self.mu, workers=workers)

    def interval(self, y: Floats, workers: int = 1, **options: Any) -> fastsb.IntervalResult:
        options = {"h": self.h, "rng": 0} | options
        return fastsb.interval(
            self.problem, y, level=LEVEL, workers=workers, progress=False, **options
        )


def unfolding() -> Setting:
    example = fastsb.examples.unfolding()
    K = example.problem.K / np.asarray(example.problem.noise.sigma)[:, None]
    return Setting(K, example.x, example.H, example.h)


def grown(p: int, smearing: str) -> Setting:
    """The unfolding problem in p bins. "wide" smearing stays 0.35, and "narrow" two true bins."""
    edges = np.linspace(-7, 7, p + 1)
    x = 10_000 * (0.3 * np.diff(ndtr(edges + 2)) + 0.7 * np.diff(ndtr(edges - 2)))
    width = 0.35 if smearing == "wide" else 0.35 * 80 / p
    K = np.diff(ndtr((edges[::2, None] - (edges[:-1] + edges[1:]) / 2) / width), axis=0)
    H = np.repeat(np.eye(10), p // 10, axis=1)
    return Setting(K / np.sqrt(K @ x)[:, None], x, H, H[6])
