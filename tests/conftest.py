import numpy as np
import pytest
from hypothesis import settings

import fastsb
from fastsb.common.parallel import default_workers
from tests.helpers import shared

settings.register_profile("fastsb", derandomize=True, deadline=None, database=None)
settings.load_profile("fastsb")


def pytest_xdist_auto_num_workers(config):
    """The default suite runs in a few processes. Chosen tests run in this one, and can print."""
    is_default = config.option.markexpr == "not slow" and not config.option.keyword
    return min(default_workers(), 4) if is_default and not config.option.file_or_dir else 0


def _published(name):
    with np.load(shared(name) / f"{name}.npz") as arrays:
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
