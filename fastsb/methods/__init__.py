"""The interval methods."""

from ..validation import as_choice
from .adaosb import AdaOSB
from .base import Method
from .strict_bounds import OSB, SSB

METHODS: dict[str, Method] = {"adaosb": AdaOSB(), "osb": OSB(), "ssb": SSB()}


def as_method(method: str | Method) -> Method:
    return method if isinstance(method, Method) else METHODS[as_choice("method", method, METHODS)]
