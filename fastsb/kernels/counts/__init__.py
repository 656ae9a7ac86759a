"""The Poisson likelihood: its terms, its maximum and its toys."""
