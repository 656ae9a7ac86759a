"""Uniform points of convex bodies."""
