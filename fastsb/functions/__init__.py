"""Users' nonlinear functions: how they are stated, called, differentiated and checked."""

from .maps import Extended, Linear, Map, UserMap
from .stated import Forward, Functional
