# Gene programs, from consensus ICA of the differences within studies.
# Its settings and their defaults are the arguments of dr_models.ProgramsModel.
defaults:
  - /python/programs@_here_
