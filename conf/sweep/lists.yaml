# @package _global_
# Under -m, sweep over the lists given on the command line.
defaults:
  - override /hydra/launcher: gpus
