# @package _global_
model:
  n_latent: 1024
  optimizer: ranger
  patience: null

trainer:
  max_epochs: 540
