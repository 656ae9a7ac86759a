"""One file for each noise: what the user states, its statistic, its toys and its set B."""
