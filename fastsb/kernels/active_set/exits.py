"""How a walk of the solver can end."""

# Done; stopped by the cost budget; by the constraints; by nothing; no answer.
DONE, BUDGET, WALL, RAY, FAILED = range(5)
