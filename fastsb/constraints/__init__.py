"""The named shapes, smoothness, rows and bounds, and the coordinates that they give."""
