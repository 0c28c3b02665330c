# @package _global_
# For few labelled samples, or a second cohort. docs/transfer.md has what it gains and what it costs.
defaults:
  - override /model: programs

data:                 # nothing is tuned on the held-out rows, so few will do
  validation: 0.03
  test: 0.03
