# @package _global_
# The set-up of Oshternian et al. (2024) for model=ae, avae or cica; docs/methods.md says what is ours.
# The files in paper/ add each model's sizes and epochs.
data:
  split: sample
  validation: 0.15
  test: 0.15
