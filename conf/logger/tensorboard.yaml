# The figures go to tensorboard/ in the run's folder. It needs the tensorboard package.
tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  save_dir: ${out}
  name: tensorboard
  default_hp_metric: false
