# `path` is the compendium; without it, the built-in simulated one.
# The other settings and their defaults are the arguments of dr_models.CompendiumDataModule.
defaults:
  - /python/data@_here_
  - _self_

seed: ${seed}         # of the split
