# @package _global_
defaults:
  - override /hydra/launcher: gpus

data:
  split: study

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.n_latent: 64,256,1024
      model.lr: 1e-3,3e-3,1e-2
