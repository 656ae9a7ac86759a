"""The likelihood of a nonlinear model or quantity, for Gaussian noise and for counts.

A point z is followed by the values of any nonlinear quantities. So each quantity is a row h again,
and the methods and the search need not know the difference.
"""

from .building import bind_forward, bind_functional, from_linear
from .model import NonlinearLikelihood
from .observation import NonlinearObservation
