"""The version, where both the package and its command can reach it."""

__version__ = "0.1.0"
