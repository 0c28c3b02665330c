# Defaults are written once, in Python, and come in through the group `python`. `--cfg job` prints them all,
# and docs/training.md explains the main ones. A value that you set in any of these files takes precedence.
defaults:
  - python/run@_global_   # seed, resume, init_from, rank_by and the TensorBoard logger
  - _self_
  - model: ae
  - data: default
  - trainer: default
  - logger: null
  - recipe: null
  - optional recipe@_global_: ${recipe}/${model}
  - sweep: lists
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: null            # the run lives in checkpoints/<name>; made up if left out
callbacks: {}         # by name, each with the _target_ and arguments of a Lightning callback

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: checkpoints/${name}
    subdir: ${hydra.job.num}
  callbacks:
    sweep:
      _target_: dr_models.cli.train_task.SweepCallback
