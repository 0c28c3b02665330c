"""Predicting survival from supervised principal components (Türe and Kurt Ömürlü 2018)."""
