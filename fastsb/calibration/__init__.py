"""Critical values for the llr: its quantiles at one truth, and their maximum over B."""
