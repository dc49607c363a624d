"""Time: pipes, the block ROB, bandwidth and cost."""
