"""The public functions that take one data set, and their results."""
