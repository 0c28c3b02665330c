"""Fitting a predictor, saving it, and applying it to new samples."""
