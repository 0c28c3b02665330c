# An autoencoder that starts as PCA and learns a non-linear correction.
# Its settings and their defaults are the arguments of dr_models.Autoencoder.
defaults:
  - /python/ae@_here_
