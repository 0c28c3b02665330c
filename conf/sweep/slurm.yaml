# @package _global_
# Needs the slurm extra. Each trial is one job, which starts a process for each of its GPUs.
defaults:
  - override /hydra/launcher: slurm

data:
  split: study

hydra:
  mode: MULTIRUN
  launcher:
    gpus_per_node: ${trainer.devices}
    cpus_per_task: 8
    mem_gb: 64
    timeout_min: 720
