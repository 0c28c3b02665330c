"""Interpretation, prediction, survival and exploration."""
