"""A simulated measurement of a jet spectrum, with the histograms that an analyst would have."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from ..common import Floats, Ints, Seed, Streams, as_vectors, read_only
from ..common.errors import needs_extra
from ..common.files.writing import check_target, drafts_for

_EDGES = np.geomspace(100, 1000, 31)  # in GeV, true and measured
_GENERATED = 60.0, 2000.0
_LABEL = "jet $p_T$ [GeV]"
_LUMINOSITY, _LUMINOSITY_ERROR = 20.0, 0.02  # in 1/pb
_CROSS_SECTION = 10_000.0  # in pb, within the edges
_SIMULATED_EVENTS, _GRID = 400_000, 3000
_FAKE_SHARE = 0.01
# Each background's events, the power by which they fall, and the error of their number.
_BACKGROUNDS = {"top": (3000.0, 2.5, 0.1), "bosons": (5000.0, 3.5, 0.2)}
_BACKGROUND_WEIGHT = 0.1
_CAUSES = ("scale1", "scale2", "scale3", "resolution", "efficiency")
_DOWN = 1.3  # a cause moves so many times farther down than up


class _Detector(NamedTuple):
    """With each of the `_CAUSES` off by so many standard deviations."""

    pulls: Floats

    def at(self, pt: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean and the spread of the measured momentum, and the efficiency."""
        moved = np.where(self.pulls < 0, _DOWN, 1.0) * self.pulls
        t = np.log(pt / 300) / np.log(10)
        scale = 1 + 0.004 * (moved[0] + moved[1] * t + moved[2] * np.cos(4 * t))
        spread = np.hypot(0.8 * np.sqrt(pt), 0.04 * pt) * (1 + 0.05 * moved[3])
        return scale * pt, spread, (0.92 - 0.15 * np.exp(-pt / 150)) * (1 + 0.01 * moved[4])

    def background(self, name: str) -> Floats:
        """Its expected events. The scale moves them as it does the jets."""
        events, power, _ = _BACKGROUNDS[name]
        return -events * np.diff((_EDGES**2 / self.at(_EDGES)[0] / _EDGES[0]) ** -power)


def _spectrum(pt: Floats) -> Floats:
    """Events for each unit of the logarithm of pt, but for a factor."""
    return pt**-3.5 * (1 - pt / 6500) ** 8


def _cells(pt: Floats) -> Ints:
    return np.searchsorted(_EDGES, pt, side="right")


def _histogram(cells: Ints, weights: Floats, axes: int = 1) -> Any:
    with needs_extra("hep"):
        import hist

    axis = [hist.axis.Variable(_EDGES, label=_LABEL) for _ in range(axes)]
    view = (histogram := hist.Hist(*axis, storage=hist.storage.Weight())).view(flow=True)
    view.value = np.bincount(cells, weights, view.size).reshape(view.shape)
    view.variance = np.bincount(cells, weights**2, view.size).reshape(view.shape)
    return histogram


@dataclass(frozen=True, eq=False, repr=False)
class JetAnalysis:
    """A simulated analysis with a known truth, as `simulate_jets` returns it.

    Attributes
    ----------
    arguments : dict
        What `unfold` needs: the data, the simulation, two backgrounds, five pairs of shifts, and
        the luminosity.
    generators : dict from str to histogram
        The true spectra of two other generators.
    cross_sections : ndarray, shape (30,)
        Nature's cross section in each fine true bin, in pb.

    Examples
    --------
    >>> import fastsb
    >>> list(fastsb.hep.simulate_jets(rng=0).arguments["shifts"])
    ['scale1', 'scale2', 'scale3', 'resolution', 'efficiency']
    """

    arguments: dict[str, Any]
    generators: dict[str, Any]
    cross_sections: Floats

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the histograms to a ROOT file.

        Parameters
        ----------
        path : str or path
            The file. It gets `data`, `response`, `truth` and `measured`; `backgrounds/NAME` and
            `generators/NAME`; the responses `shifts/NAME_up` and `_down`; and for each background
            its shifts, in a folder of its name.
        overwrite : bool
            Whether to replace a file that exists.
        """
        with needs_extra("hep"):
            import uproot

        given = self.arguments
        contents = {name: given[name] for name in ("data", "response", "truth", "measured")}
        contents |= {f"backgrounds/{name}": one for name, one in given["backgrounds"].items()}
        contents |= {f"generators/{name}": one for name, one in self.generators.items()}
        for cause, sides in given["shifts"].items():
            for side, template in sides.items():
                parts = {"shifts": template["response"]} | template["backgrounds"]
                contents |= {f"{folder}/{cause}_{side}": one for folder, one in parts.items()}
        check_target(path := Path(path), overwrite, remedy="ask to overwrite it")
        with (
            drafts_for(path.parent, [path.name], overwrite=overwrite) as drafts,
            (drafts / path.name).open("w+b") as stream,
            uproot.recreate(stream) as file,
        ):
            file.update(contents)


def simulate_jets(
    *, reweight: Callable[[Floats], ArrayLike] | None = None, rng: Seed = None
) -> JetAnalysis:
    """Simulate one measurement of a steeply falling jet spectrum, in 30 bins of 100 to 1000 GeV.

    Everything is drawn anew: the simulation's events, nature's value of each systematic cause, of
    each background and of the luminosity, and the data. It needs the extra `hep`.

    Parameters
    ----------
    reweight : callable
        Nature's spectrum over the simulation's, as a function of an array of momenta in GeV. None
        stands for one.
    rng : int, Generator or SeedSequence
        The source of the random numbers.

    Returns
    -------
    JetAnalysis
        The arguments for `unfold`, and the truth.

    Raises
    ------
    ValueError
        If `reweight` does not give a weight for each momentum, or gives a negative one.

    Examples
    --------
    >>> import fastsb
    >>> jets = fastsb.hep.simulate_jets(reweight=lambda pt: (pt / 200) ** 0.5, rng=0)
    >>> fastsb.hep.unfold(**jets.arguments, bins=10, per_width=True, method="osb").unit
    'pb/GeV'
    """
    streams = Streams.of(rng)
    # Each true edge is an edge of the grid on which nature's spectrum is summed.
    grid = np.union1d(np.geomspace(*_GENERATED, _GRID), _EDGES)
    pt, is_inside = np.sqrt(grid[1:] * grid[:-1]), (grid[1:] > _EDGES[0]) & (grid[:-1] < _EDGES[-1])
    cross_sections = _spectrum(pt) * np.diff(np.log(grid))
    cross_sections *= (size := _CROSS_SECTION / cross_sections[is_inside].sum())
    if reweight is not None:
        weights = as_vectors("what reweight gives", reweight(pt), len(pt), "momenta")
        if weights.min() < 0:
            raise ValueError(f"reweight gives the negative weight {weights.min():g}")
        cross_sections *= weights
    arguments, generators = _simulation(size * _LUMINOSITY, streams["simulation"].generator())
    counts = _experiment(pt, cross_sections, streams["nature"].generator())
    data = _histogram(np.repeat(np.arange(1, len(_EDGES)), counts), np.ones(counts.sum()))
    truth = np.bincount(_cells(pt), cross_sections)[1:-1].astype(float)
    return JetAnalysis({"data": data, **arguments}, generators, read_only(truth))


def _fake_shares() -> Floats:
    """The fakes in each measured bin, for one measured jet."""
    return -_FAKE_SHARE * np.diff((_EDGES / _EDGES[0]) ** -6.0)


def _experiment(pt: Floats, cross_sections: Floats, generator: np.random.Generator) -> Ints:
    detector = _Detector(generator.standard_normal(len(_CAUSES)))
    mean, spread, efficiency = detector.at(pt)
    landing = np.diff(ndtr((_EDGES[:, None] - mean) / spread), axis=0)
    luminosity = _LUMINOSITY * generator.normal(1, _LUMINOSITY_ERROR)
    jets = landing @ (luminosity * efficiency * cross_sections)
    means = jets + jets.sum() * _fake_shares()
    for name, (_, _, error) in _BACKGROUNDS.items():
        means += max(generator.normal(1, error), 0.0) * detector.background(name)
    return generator.poisson(means)


def _simulation(
    size: float, generator: np.random.Generator
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Weighted events, even in the logarithm of pt. All the templates share them."""
    low, high = np.log(_GENERATED)

    def events(count: int) -> tuple[Floats, Floats]:
        pt = np.exp(generator.uniform(low, high, count))
        return pt, size * _spectrum(pt) * (high - low) / count

    pt, weights = events(_SIMULATED_EVENTS)
    true, noise, chance = _cells(pt), generator.standard_normal(len(pt)), generator.random(len(pt))
    nominal, bins = _Detector(np.zeros(len(_CAUSES))), np.arange(1, len(_EDGES))
    filled = {
        name: np.repeat(bins, generator.poisson(nominal.background(name) / _BACKGROUND_WEIGHT))
        for name in _BACKGROUNDS
    }

    def template(detector: _Detector) -> dict[str, Any]:
        mean, spread, efficiency = detector.at(pt)
        cells = _cells(mean + spread * noise) * (len(_EDGES) + 1) + true
        backgrounds = {}
        for name, own in filled.items():
            ratio = detector.background(name) / nominal.background(name)
            backgrounds[name] = _histogram(own, _BACKGROUND_WEIGHT * ratio[own - 1])
        response = _histogram(cells, weights * (chance < efficiency), axes=2)
        return {"response": response, "backgrounds": backgrounds}

    arguments = template(nominal)
    matched = arguments["response"].values(flow=True).sum(axis=1)[1:-1]
    shifts = {
        cause: {"up": template(_Detector(unit)), "down": template(_Detector(-unit))}
        for cause, unit in zip(_CAUSES, np.eye(len(_CAUSES)), strict=True)
    }
    arguments |= {
        "truth_axis": 1,
        "truth": _histogram(true, weights),
        "measured": _histogram(bins, matched + matched.sum() * _fake_shares()),
        "background_errors": {name: error for name, (_, _, error) in _BACKGROUNDS.items()},
        "shifts": shifts,
        "luminosity": (_LUMINOSITY, _LUMINOSITY_ERROR, "1/pb"),
    }
    generators = {}
    for name, power in ("softer", -0.4), ("harder", 0.55):
        pt, weights = events(_SIMULATED_EVENTS // 4)
        generators[name] = _histogram(_cells(pt), weights * (pt / 130) ** power)
    return arguments, generators
