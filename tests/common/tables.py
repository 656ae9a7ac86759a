"""The small analysis that the tests of the readers write to files."""

import numpy as np
import pytest

from fastsb import hep

R = np.array([[900.0, 250, 30], [120, 640, 210], [10, 90, 700]])
Y, ERRORS, EDGES = np.array([1800.0, 1250, 740]), np.array([180.0, 125, 74]), [10.0, 20, 40, 70]
OSB = {"truth_axis": 1, "method": "osb", "response_error": False, "shape_error": False}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def low_ends(data, response=R, **options):
    return hep.unfold(data, response, **OSB | options).low
