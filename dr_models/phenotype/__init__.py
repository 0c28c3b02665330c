"""Predicting a class from expression: folds, classifiers, metrics and the nested cross-validation."""
