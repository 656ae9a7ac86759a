"""Vectors and small dense matrices, on which the other kernels are built."""
