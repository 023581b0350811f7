"""Means over animals, their intervals, and tests of differences."""
