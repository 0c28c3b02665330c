"""Exploring groups of samples with PCA and PERMANOVA (Lewis and Odom)."""
