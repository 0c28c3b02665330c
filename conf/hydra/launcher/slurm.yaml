defaults:
  - submitit_slurm

max_num_timeout: 20   # a trial that runs out of time is queued again, and resumes
