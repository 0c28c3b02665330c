defaults:
  - _self_
  - model: ae
  - data: default
  - trainer: default
  - recipe: null
  - sweep: lists
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: null            # the run lives in checkpoints/<name>; made up if left out
seed: 0
resume: false         # continue the run of this name
init_from: null       # start from the best weights of another run

rank_by:              # score the encoder against the genes, and rank a sweep's trials by that
  studies: null       # an index, as for the benchmark; the scored studies are kept out of training
  only: []            # ids from the index; empty for all that have labels
  n_repeats: 5
  harmonise: sample   # across paired studies: none, sample or cohort

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: checkpoints/${name}
    subdir: ${hydra.job.num}
  callbacks:
    sweep:
      _target_: dr_models.cli.sweeps.SweepCallback
