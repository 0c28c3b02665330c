"""Predicting an outcome from expression: folds, models, metrics and the nested cross-validation."""
