from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import fastsb

settings.register_profile("fastsb", derandomize=True, deadline=None, database=None)
settings.load_profile("fastsb")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def _published(name):
    path = DATA / name / f"{name}.npz"
    if not path.exists():
        pytest.skip(f"the published data {name} are not in ../shared/data")
    with np.load(path) as arrays:
        return dict(arrays)


@pytest.fixture(scope="session")
def unfolding80():
    data = _published("unfolding80")
    problem = fastsb.Problem(data["K"], noise=fastsb.Gaussian(sigma=1), constraints="nonnegative")
    return data | {"problem": problem, "h": data["H"][6]}


@pytest.fixture(scope="session")
def jets60():
    return _published("jets60")


@pytest.fixture(scope="session")
def unfolding():
    return fastsb.examples.unfolding()
