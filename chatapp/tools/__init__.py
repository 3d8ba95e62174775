"""Tools: their definitions, and their execution."""
