"""A problem in the solver's terms: its constraints, its fits and its likelihood ratio."""
