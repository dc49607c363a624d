"""Finds races by happens-before, and the other mistakes that a lucky schedule would hide.

Each pipe of each core is an `Agent` with a vector clock, which says how many ops of every agent
it knows to have ended (`clocks`). Flags, barriers and polls pass clocks from one agent to another
(`order`). When an op starts, `sanitizer` looks up each access of its footprint in the `history` of
that address space. An earlier access races with it if they share a byte, one of them writes, and
the new op's clock does not cover the earlier op. For example:

    op                                  agent, epoch   its clock at the op's end
    pto.tload ... outs(%a)              MTE2, 1        {}
    pto.set_flag[MTE2, V, EVENT_ID0]    MTE2, 2        {}
    pto.tload ... outs(%b)              MTE2, 3        {}
    pto.wait_flag[MTE2, V, EVENT_ID0]   V, 1           {MTE2: 2}
    pto.tadd ins(%a, %b) outs(%c)       V, 2           {MTE2: 2}

The add may read %a, since its clock covers MTE2's epoch 1. Its read of %b races with epoch 3,
even if that load happened to end in time. `races` grades the pair and gives the finding a
`MissingFlag` from MTE2 to V as its fix. `finding_log` keeps one finding for each set of lines,
and counts the repeats.

The other checks see the same ops: `undefined` follows unwritten and scratch bytes to the results
that they reach, `live_tiles` finds two tiles in use on the same bytes, `counters` finds flags that
are set twice or left raised, and `cache` finds stale or unflushed lines of the scalar cache.
`updates` works out which signals in memory a poll really needed. Where tasks share a chip, each
has its own history, and `dependencies` compares them by the order that `task_order` keeps.
"""

from npusim.analysis.sanitize.sanitizer import Sanitizer

__all__ = ["Sanitizer"]
