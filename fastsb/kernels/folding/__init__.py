"""A spectrum folded through a response, and the sampler of its posterior."""
