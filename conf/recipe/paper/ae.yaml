# @package _global_
# The paper's autoencoder works on the genes themselves, so this one takes the place of `ae`.
model:
  name: ae_plain
  n_latent: 1024
  optimizer: ranger
  patience: null
  # The paper does not give these.
  hidden: [1024]
  activation: gelu
  lr: 0.001
  weight_decay: 0.0
  # Only `ae` has these.
  n_axes: null
  n_hidden: null
  input_noise: null
  study_shift: null

trainer:
  max_epochs: 540
