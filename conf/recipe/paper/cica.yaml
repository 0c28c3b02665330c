# @package _global_
model:
  n_components: 0.9
  n_runs: 25
  standardize: true
