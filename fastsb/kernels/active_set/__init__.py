"""The primal active-set solver for constrained least squares."""
