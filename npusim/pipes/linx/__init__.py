"""Time on a Linx machine: the block ROB, tile renaming, and the TLSU, vector and cube engines."""
