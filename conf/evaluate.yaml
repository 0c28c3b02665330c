defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run: ???              # a run's folder
data:
  path: null          # where the run's compendium is now, if it has moved
  cache: null         # the same default as in training
model:
  _target_: null      # the class of a model of your own, so that its network is registered
trainer:
  accelerator: auto
onnx: false           # also write encoder/model.onnx; needs the onnx extra

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: .dr_models_cache/evaluations
    subdir: ${hydra.job.num}
