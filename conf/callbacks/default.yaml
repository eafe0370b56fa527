# A progress bar.
progress:
  _target_: radarid.training.trainer.GatheringProgress
  leave: true
