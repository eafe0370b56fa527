# The figures go to logs/version_<n>/metrics.csv in the run's folder.
csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  save_dir: ${out}
  name: logs
