"""Coverage studies, and the hunt for the truths at which to run them."""

from .coverage import coverage
from .hunt import Truth, coverage_hunt, hunt, pratt_bound
from .results import MethodCoverage, Study, StudySet
