"""Every setting of a run, typed and checked. `conf/config.yaml` explains each key."""
