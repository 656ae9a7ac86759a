"""The public functions that take one data set, and their results."""

from .intervals import interval
from .results import IntervalResult
from .samples import sample, vaidya_walk
from .statistic import llr, null_quantile
