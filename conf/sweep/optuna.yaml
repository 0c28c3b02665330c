# @package _global_
# Needs the optuna extra. It searches at one latent size, since the largest would always win.
defaults:
  - override /hydra/sweeper: optuna
  - override /hydra/launcher: gpus

data:
  split: study

hydra:
  mode: MULTIRUN
  sweeper:
    direction: minimize
    n_trials: 20
    n_jobs: ${parallel_trials:${trainer.accelerator},${trainer.devices}}
    sampler:
      seed: ${seed}
    params:
      model.lr: tag(log, interval(3e-4, 2e-2))
      model.weight_decay: tag(log, interval(0.01, 3))
