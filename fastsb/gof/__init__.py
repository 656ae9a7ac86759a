"""Informative goodness of fit (Algeri, 2020 and 2021): whether a model is wrong, and where."""

from .bands import tube
from .chain import Conditional
from .dependence import DependenceGraph, dependence_graph
from .joint import JointTest, joint_test
from .model_check import Check, check
from .smooth import SmoothTest, smooth_test

__all__ = [
    "Check",
    "Conditional",
    "DependenceGraph",
    "JointTest",
    "SmoothTest",
    "check",
    "dependence_graph",
    "joint_test",
    "smooth_test",
    "tube",
]
