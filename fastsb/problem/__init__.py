"""The inverse problem, with its nuisance parameters."""

from .inverse_problem import Problem, model_of

__all__ = ["Problem", "model_of"]
