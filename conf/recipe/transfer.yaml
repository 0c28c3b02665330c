# @package _global_
# How human-v1 is made; docs/transfer.md has its figures.
defaults:
  - override /model: programs

data:
  quantiles: true
  validation: 0.0     # nothing is tuned, so all samples train
  test: 0.0
