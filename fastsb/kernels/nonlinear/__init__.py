"""Nonlinear fits, many at a time. The caller evaluates the model between their steps."""
