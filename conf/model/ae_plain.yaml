# The ordinary multilayer autoencoder, from random weights.
# Its settings and their defaults are the arguments of dr_models.PlainAutoencoder.
defaults:
  - /python/ae_plain@_here_
