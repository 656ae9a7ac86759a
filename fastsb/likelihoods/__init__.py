"""One file for each noise: what the user states, its statistic, its toys and its set B."""

from .base import (
    BergerBoosSet,
    DataSet,
    Functionals,
    Likelihood,
    Model,
    Noise,
    NullDistribution,
    Observation,
    Optimum,
    Statement,
)
from .gaussian import Gaussian
from .poisson import Poisson
from .symmetric import Symmetric
