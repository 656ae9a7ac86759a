"""The kinds of interval."""

from enum import StrEnum


class Status(StrEnum):
    """What kind of interval this is. Each member equals its name as a string."""

    OK = "ok"
    UNBOUNDED = "unbounded"  # an end is infinite
    POOR_FIT = "poor_fit"  # the data reject the model
    EMPTY = "empty"  # the method accepts no point, and the ends are NaN
