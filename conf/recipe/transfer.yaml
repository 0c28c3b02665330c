# @package _global_
# The recipe that came closest to the genes in predicting phenotypes; docs/transfer.md has its figures.
defaults:
  - override /model: programs

data:                 # nothing is tuned on the held-out rows, so few will do
  validation: 0.03
  test: 0.03
