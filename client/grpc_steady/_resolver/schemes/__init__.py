"""One module for each scheme. Its `parse` makes a `Target` of a `Uri`, and target.py lists it."""
