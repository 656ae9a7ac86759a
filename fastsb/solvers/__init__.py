"""Least squares, fits of counts and linear programs. Padding for the kernels ends here."""

from ..kernels.active_set.exits import BUDGET, DONE, RAY, WALL
from .counts import CountFit, CountSolver
from .least_squares import Draws, Fit, Move, Solver
from .linear_programs import maximise
from .polyhedron import Polyhedron
