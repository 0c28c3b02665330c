"""Fitting a predictor of a binary phenotype, saving it, and applying it to new samples."""
