"""The timing model of a Linx machine: a block ROB for each PE, in front of its engines.

`model` runs one process for each PE, which hands every block to that PE's `rob`. A block that adds
two tiles, for example, takes its slots from the `decoder`, finds room for its result in `tiles`,
waits for the blocks that made its sources, and books as many cycles as `cost` says on a `port` of
the vector `engine`. No block waits for a younger one, so its start, end and commit are all known
at that point, and nothing steps through the cycles.

The later machines add an L2 (`memory`), a `pool` of shared tiles, and a `scalar` core that times
each instruction. docs/linx-timing.md describes the mechanisms and their settings.
"""
