"""`hep.closure`: its truth, coverage and checkpoints."""

import json

import numpy as np
import pytest
from scipy import stats

import fastsb
from fastsb.hep import closure
from tests.helpers import FALSE_ALARM
from tests.hep.histograms import CONTENTS, COUNTS, TRUTH, TWO_AXES, filled


def test_closure_at_a_reweighted_truth():
    options = {"truth": TRUTH, "backgrounds": {"b": [5, 5, 5]}, "background_errors": 0.3}
    options |= {"scale": 0.35, "reweight": lambda t: 1 + t, "level": 0.68, "method": "osb"}
    found = closure(filled(COUNTS), truth_axis=1, trials=300, rng=0, **options)
    np.testing.assert_allclose(found.truth, 0.35 * TRUTH * [1.5, 2.5, 4])
    np.testing.assert_allclose(found.asimov.intervals.fit[:3], found.truth, rtol=1e-5)
    for share in found.coverage:
        assert stats.binomtest(round(300 * share), 300, 0.68).pvalue > FALSE_ALARM
    assert found.joint_coverage < found.coverage.min()
    assert "300 toys" in repr(found)
    assert json.loads(found.to_json())["study"]["trials"] == 300


def test_a_closure_refuses_a_checkpoint_whose_bins_are_in_another_order(tmp_path):
    options = {"reweight": CONTENTS, "rng": 0, **TWO_AXES}
    asimov, x = closure(trials=0, **options).asimov, 100 * CONTENTS.ravel(order="F")
    run = {"methods": ["osb"], "trials": 2, "rng": 0}
    fastsb.coverage(asimov.problem, x, asimov.H, checkpoint=tmp_path / "same", **run)
    assert closure(trials=3, checkpoint=tmp_path / "same", **options).study.trials == 3
    fastsb.coverage(asimov.problem, x, np.eye(6), checkpoint=tmp_path / "other", **run)
    with pytest.raises(ValueError, match="a study that differs in its functional"):
        closure(trials=3, checkpoint=tmp_path / "other", **options)
