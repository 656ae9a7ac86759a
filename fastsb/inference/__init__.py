"""The public functions that take one data set, and their results."""

from .hypotheses import confidence_curve, hypothesis_test
from .intervals import interval
from .pvalue_results import ConfidenceCurve, HypothesisTest
from .regions import JointRegion, region
from .results import IntervalResult
from .samples import sample, vaidya_walk
from .statistic import llr, null_quantile
