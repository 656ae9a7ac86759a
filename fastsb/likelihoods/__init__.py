"""One file for each noise: what the user states, its statistic, its toys and its set B."""

from .base import (
    Aim,
    BergerBoosSet,
    DataSet,
    Functionals,
    Likelihood,
    Model,
    NullAt,
    NullDistribution,
    Observation,
    Optimum,
    Statement,
    ToyTerms,
)
from .gaussian import Gaussian
from .noise import Noise
from .poisson import Poisson
from .symmetric import Symmetric
