"""A cycle-approximate NPU simulator for Linx ELF and Ascend `.pto` kernels."""
