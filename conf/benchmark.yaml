defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# Either an index with `id` and optionally `pair_id`, or one study's files.
studies: null
only: []              # ids or pair_ids from the index; empty for all that have labels
expression: null      # a file, or a folder or list of files with one sample each
labels: null          # columns sample, label and optionally patient; without it, the expression file's annotations
label: label          # the column or annotation that holds the outcome
outcome: auto         # classes or continuous, where the labels are numbers
cohort: null          # the column of studies or batches within a file, or none; by default study, batch...
classes: []           # those to compare; empty for all
merge: null           # other spellings of a class: merge={tumor:tumour}
patient: null         # the column of patient ids, or none; by default patient, subject, donor...
probes: null          # maps probes or transcripts to genes
orientation: null     # samples-in-rows or genes-in-rows, where a file leaves doubt
scale: auto           # or log2, linear, counts, normalised, ln, log10, ratios
single_cell: false    # keep the samples that ARCHS4 takes for single cells

encoders: []          # exported encoder folders; each is also compared with the genes that it covers
genesets: null        # a GMT file, to name the encoders' latents; without it, their top genes do
representations: [gene, pca, cica, lol, cca]
penalties: [none, lasso, elastic_net, ridge, weighted_ridge]
schemes: [train90, train20]
pairs: true           # also train on each study of a group and test on each other one
leave_one_out: true   # and on all of them but one; within a file, on all batches but one
harmonise: sample     # across studies: none, sample (each row alone) or cohort (each study on itself)
n_repeats: 200
n_permutations: 200
protocol: nested      # or paper: as published, and optimistic
lol_components: 10
ica_components: 1.0   # for a single study's c-ICA: a count, or a share of the variance
ica_runs: 50
ica_standardise: false  # scaling each gene makes a small study's components single samples' noise
seed: 0

out: results          # under -m, each trial writes its tables to <out>/<trial>
cache: null           # finished runs; <out>/cache by default, and several benchmarks may share one
overwrite: false      # replace files in `out` that no benchmark wrote
n_jobs: -1            # workers; -1 for one on each core
scheduler: null       # the address of a Dask scheduler, to use its workers

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: .dr_models_cache/benchmark-sweeps/${now:%Y%m%d-%H%M%S}
    subdir: ${hydra.job.num}
