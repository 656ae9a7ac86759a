"""Problems of the kinds that users bring, each with a data set and a functional."""

from pathlib import Path

import numpy as np
import pytest
from problems import grown, unfolding
from scipy.optimize import Bounds, LinearConstraint

import fastsb

SHAPES = ["nonnegative", "decreasing", "convex"]


def shared(name):
    folder = Path(__file__).resolve().parents[2] / "shared" / "data" / name
    if not folder.exists():
        pytest.skip(f"the published data {name} are not in ../shared/data")
    return folder


def gaussian(setting):
    return setting.problem, setting.data(1)[0], setting.h


def counts(setting, events=10_000, nuisances=0):
    """The same smearing with Poisson noise. Smooth nuisances together move each bin by 3.5%."""
    means, rng = (setting.K @ setting.x) ** 2, np.random.default_rng(0)
    K = setting.K * np.sqrt(means)[:, None]
    means *= events / means.sum()
    phases = np.outer(rng.uniform(0, 30, nuisances), np.linspace(0, 1, len(K)))
    effects = (
        0.05 * means * np.cos(phases + rng.uniform(0, 6, (nuisances, 1))) / np.sqrt(nuisances or 1)
    )
    named = {str(i): fastsb.Nuisance(one, value=0, sigma=1) for i, one in enumerate(effects)}
    problem = fastsb.Problem(K, noise=fastsb.Poisson(), constraints="nonnegative", nuisances=named)
    return problem, rng.poisson(means), setting.h


def with_ratios():
    """Beside the pilot, each bin is within a factor of two of its neighbours."""
    setting, relative = unfolding(), np.diag(1 / fastsb.examples.unfolding().pilot)
    rows = np.vstack([2 * relative[1:] - relative[:-1], 2 * relative[:-1] - relative[1:]])
    constraints = ["nonnegative", LinearConstraint(rows, 0, np.inf)]
    problem = fastsb.Problem(setting.K, noise=fastsb.Gaussian(sigma=1), constraints=constraints)
    return problem, setting.data(1)[0], setting.h


def jet_arguments(file):
    """Those of `unfold` for the simulated collider analysis, apart from its shifts."""
    return {name: file[name] for name in ("data", "response", "truth", "measured")} | {
        "truth_axis": 1,
        "backgrounds": {name: file["backgrounds"][name] for name in ("ttbar", "Vjets")},
        "background_errors": {"ttbar": 0.1, "Vjets": 0.2},
    }


def jets(constraints="nonnegative"):
    """A simulated collider analysis, with two backgrounds and twenty shifts."""
    import uproot

    with uproot.open(shared("jet_analysis") / "jets.root") as file:
        shifts = [name for name in file["shifts"].keys(cycle=False) if name.endswith("_up")]
        found = fastsb.hep.unfold(
            **jet_arguments(file),
            shifts={name: file["shifts"][name] for name in shifts},
            bins=file["data"].axis().edges()[[8, 12]],
            constraints=constraints,
            method="osb",
        )
        problem, y = found.problem, file["data"].values()
    return problem, np.pad(y, (0, len(problem.K) - len(y))), found.H[0]


def combine():
    """A counting card of CMS's Combine: ten counts, five strengths and 33 nuisances."""
    with np.load(shared("combine_vh") / "combine_vh.npz") as card:
        problem = fastsb.Problem(
            card["K"],
            noise=fastsb.Poisson(auxiliary=fastsb.Gaussian(sigma=np.ones(33))),
            constraints=Bounds(np.where(card["h"].any(axis=0), 0, -np.inf), np.inf),
            background=card["background"],
        )
        return problem, card["y"], card["h"][1]


def three_d():
    example = fastsb.examples.three_d()
    return example.problem, example.simulate(0), example.h


ANALYSES = {
    "three unknowns": three_d,
    "80 bins, Gaussian": lambda: gaussian(unfolding()),
    "80 bins, with 158 rows on the ratios of neighbours": with_ratios,
    "80 bins, 10,000 counts": lambda: counts(unfolding()),
    "80 bins, 100 counts": lambda: counts(unfolding(), 100),
    "80 bins of counts, 20 nuisances": lambda: counts(unfolding(), nuisances=20),
    "80 bins of counts, 200 nuisances": lambda: counts(unfolding(), nuisances=200),
    "a Combine card, 33 nuisances": combine,
    "a jet spectrum, 22 nuisances": jets,
    "the same, decreasing and convex": lambda: jets(SHAPES),
    "400 bins of counts, narrow smearing": lambda: counts(grown(400, "narrow")),
    "800 bins, Gaussian, narrow smearing": lambda: gaussian(grown(800, "narrow")),
}
