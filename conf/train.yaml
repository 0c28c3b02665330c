defaults:
  - _self_
  - model: ae
  - data: default
  - trainer: default
  - sweep: lists
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: null            # the run lives in checkpoints/<name>; made up if left out
seed: 0
resume: false         # continue the run of this name
init_from: null       # start from the best weights of another run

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
