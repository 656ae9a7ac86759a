"""The interval methods."""

from ..common.validation import as_choice
from .adaosb import AdaOSB
from .base import ALTERNATIVES, Method, Outcome, Question, side_of
from .linear import PO, Affine
from .sps import SPS
from .strict_bounds import OSB, SSB

METHODS: dict[str, Method] = {"adaosb": AdaOSB(), "osb": OSB(), "ssb": SSB(), "sps": SPS()}


def as_method(method: str | Method, known: dict[str, Method] = METHODS) -> Method:
    if isinstance(method, Method):
        return method
    if isinstance(method, str) and method.lower() in (PO.name, Affine.name):
        raise ValueError(f"method {method!r} needs a pilot: pass PO(pilot) or Affine(pilot)")
    return known[as_choice("method", method, known)]
