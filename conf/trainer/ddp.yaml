# A process for each GPU. They share the files.
_target_: lightning.Trainer
accelerator: gpu
devices: -1
num_nodes: 1
