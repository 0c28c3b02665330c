# @package _global_
# Needs the slurm extra. Each trial is one job, with the nodes and GPUs that its trainer needs.
defaults:
  - override /hydra/launcher: slurm

data:
  split: study

hydra:
  mode: MULTIRUN
  launcher:
    nodes: ${trainer.num_nodes}
    gpus_per_node: ${job_gpus:${trainer.accelerator},${trainer.devices},${trainer.strategy}}
    tasks_per_node: ${job_tasks:${.nodes},${.gpus_per_node},${trainer.devices},${trainer.strategy}}
    cpus_per_task: 8
    mem_gb: 64
    timeout_min: 720
