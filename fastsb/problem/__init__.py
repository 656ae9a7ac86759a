"""The inverse problem, with its nuisance parameters and the quantities that are asked for."""

from .asked import Asked, quantities_of
from .inverse_problem import Problem, likelihood_of, model_of
from .nuisances import Nuisance, Parameters
from .profiles import Path, Profile, Slice
from .quantities import Quantities
from .ratio import Ratio
