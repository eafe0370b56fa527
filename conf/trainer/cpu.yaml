# One process, on the CPU.
_target_: lightning.Trainer
accelerator: cpu
devices: 1
num_nodes: 1
