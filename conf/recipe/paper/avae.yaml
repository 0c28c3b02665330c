# @package _global_
model:
  on_genes: true
  n_latent: 128
  optimizer: ranger
  patience: null
  # The paper does not give these, but says that they are the autoencoder's.
  lr: 0.001
  weight_decay: 0.0

trainer:
  max_epochs: 7500
