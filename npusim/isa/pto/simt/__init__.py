"""Compiles and runs a SIMT launch, which the rest of npusim sees as one op on the V pipe.

    %tid = pto.get_tid_x : i32
    %is_low = arith.cmpi slt, %tid, %c40 : i32
    scf.if %is_low {
      pto.store %tid, %out[%tid]
    }

`compiler` turns each region into a closure, once. A value is an array with a row for each thread,
so with 64 threads `%tid` is `arange(64)`, and each op runs once for all of them. The `scf.if`
narrows the mask in `Threads` to the first 40, and `select` merges any results of the two arms.

`schedule` runs all the warps in this lockstep if it can. It cannot if some of them wait for the
others, at a barrier inside a branch or by polling memory. Then `undo_log` takes the stores back,
and the launch runs again one warp at a time. That log is also the op's footprint. If the warps
all wait for another core, `launch` lets the V pipe wait for GM to change, and then they go on.

`atomics` applies many threads' updates as if they took turns, `races` finds accesses of two warps
with no barrier between, and `uniform` lets threads run an op of the scalar unit. A cycles-only run
moves no data, so it refuses code in which `data_dependence` finds a branch on a loaded value.
"""
