"""Translates each function of a kernel, once, into a Python generator of ops.

SSA values become locals, and `scf` and integer arithmetic become Python's own. For every other op,
`registry` finds a definition. Its builder runs now, and returns a step that runs with the op:

    scf.for %i = %c0 to %n step %c1 {
      %v = pto.load_scalar %x[%i] : !pto.ptr<f32, gm> -> f32
      pto.store_scalar %v, %y[%i] : !pto.ptr<f32, gm>, f32
    }

becomes, with clearer names and without the counting of steps:

    def kernel(core, x, y, n):
        for trip, i in trips(core, 0, n, 1):
            v = yield load_step(core, x, i)  # The runner applies the op, and sends its reply.
            yield store_step(core, v, y, i)

`emit` writes that source, which the function keeps as `translation.source`. `signatures` checks
operands against a step's parameters, and `entry` says which function each core runs. Where the text
gives a tile no address, `placement` chooses one from the lifetimes that `liveness` finds.
`function` compiles the source, and `deferred` spares a very long one its steps. For a run without
values, `traces` gathers the ops of loops that `replay` can then repeat.
"""
