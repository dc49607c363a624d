"""Compiles and runs a vector scope, which the rest of npusim sees as one op on the V pipe.

    pto.vecscope {
      scf.for %i = %c0 to %c4096 step %c64 {
        %v = pto.vlds %x[%i]
        %e = pto.vexp %v, %mask
        pto.vsts %e, %y[%i], %mask
      }
    }

`body` copies the scope with its calls inlined, and builds each `VectorInstruction` once. `emitters`
turns that into a Python function, whose instructions reach UB through a `VectorUnit`.

Stepping this loop would take 192 NumPy calls. So `batch` first runs its scalar part alone, which
gives the 64 values of `%i`, and then each instruction once, on a 64 x 64 array. The unit logs every
access in `access_log`. If the log shows that the iterations were not independent, their stores are
taken back and the loop is stepped.

Afterwards `footprint` turns the log into the op's accesses, and `fences` finds those that lack a
`pto.mem_bar`. Loads have no mask, so `live_lanes` works out which of their lanes are ever used.
`work` describes the path that was taken, here `Loop(64, (vlds, vexp, vsts))`, for the timing model.
"""
