# Two processes on the CPU. They share the files.
_target_: lightning.Trainer
accelerator: cpu
devices: 2
num_nodes: 1
