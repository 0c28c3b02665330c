# Consensus ICA.
# Its settings and their defaults are the arguments of dr_models.ConsensusICAModel.
defaults:
  - /python/cica@_here_
