"""The files that users name: what a SOURCE says, a table's cells and roles, and safe writing."""
