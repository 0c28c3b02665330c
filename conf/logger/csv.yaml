# Beside TensorBoard's logs, a table for each job: checkpoints/<name>/csv/version_<n>/metrics.csv
csv:
  _target_: pytorch_lightning.loggers.CSVLogger
  name: csv
