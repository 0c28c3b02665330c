"""Reconstruction metrics, the run's report, and export."""
