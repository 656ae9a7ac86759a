"""`python -m fastsb` is the `fastsb` command."""

from .cli import main

main()
