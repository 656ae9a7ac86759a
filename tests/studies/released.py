"""Studies whose checkpoints in `stored/` were written by release 0.1.0."""

import numpy as np
from scipy.optimize import Bounds

import fastsb

RESPONSE = np.array([[700.0, 100, 0], [100, 600, 150], [0, 100, 450]])


def with_options(path):
    example = fastsb.examples.three_d()
    methods = {
        "careful": fastsb.AdaOSB(eta=0.02, samples=4, draws=300),
        "global": fastsb.AdaOSB(sliced=False, sampler="hit-and-run", draws=300),
        "uniform": fastsb.AdaOSB(calibration="uniform", samples=20, draws=100),
        "affine": fastsb.Affine([1, 1, 1], eta=0.01),
        "po": fastsb.PO([1, 1, 1]),
        "sps": fastsb.SPS(ridge=0.5, perturbations=25),
    }
    given = example.problem, example.x, example.h
    return fastsb.coverage(*given, methods=methods, trials=2, level=0.68, rng=0, checkpoint=path)


def closure(path, **options):
    return fastsb.hep.closure(
        RESPONSE,
        truth_axis=1,
        truth=[1000, 1000, 800],
        backgrounds={"top": [30, 20, 10]},
        background_errors=0.2,
        shifts={"scale": RESPONSE * [1.02, 1, 0.97]},
        response_error=False,
        trials=2,
        method="osb",
        rng=0,
        checkpoint=path,
        **options,
    ).study


STUDIES = {
    "options": with_options,
    "closure-counts": closure,
    "closure-shapes": lambda path: closure(
        path, constraints=["nonnegative", "decreasing", Bounds(0, 5000)]
    ),
    "closure-gaussian": lambda path: closure(path, cov=np.diag([830.0, 870, 560])),
}
