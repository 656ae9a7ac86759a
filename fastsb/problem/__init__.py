"""The inverse problem, with its nuisance parameters."""

from .inverse_problem import Problem, likelihood_of, model_of
from .nuisances import Nuisance, Parameters
