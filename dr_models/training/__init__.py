"""Fitting, resuming and sweeping runs."""
