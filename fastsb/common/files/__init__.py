"""The files that users name: what a SOURCE says, the cells of a table, and their roles."""
