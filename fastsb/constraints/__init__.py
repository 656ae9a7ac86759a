"""The named shapes, rows and bounds, and the coordinates that they give."""
