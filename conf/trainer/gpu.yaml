# One process, on a GPU.
_target_: lightning.Trainer
accelerator: gpu
devices: 1
num_nodes: 1
