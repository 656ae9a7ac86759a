"""Numba functions over arrays, one algorithm a file. Kernels trust their inputs."""
