"""Least squares, fits of counts and linear programs. Padding for the kernels ends here."""
