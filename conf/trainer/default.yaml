# One process, on the GPU if there is one. Any of Lightning's keys may be added.
_target_: lightning.Trainer
accelerator: auto
devices: 1
num_nodes: 1
