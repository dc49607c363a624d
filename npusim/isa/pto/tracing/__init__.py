"""Reports each instruction with its values, as `core/executed.py` describes.

Only a run with `Detail.INSTRUCTIONS` imports this package. It gets translations of its own, which
call the same steps as any other, with a line before and after:

    v7 = frame.begin(statement, (tile, factor, out))
    yield v7.issue(tmuls_step(core, tile, factor, out))
    v7.end()

`emit` writes those lines, and `frame` is what they call. An op is reported when its unit gets to
it: `tasks` turns its operands into `variables`, and `dependence` says which of their elements each
element of a result comes from.

Each definition of an SSA value is a storage of its own, which is written once. So an op that waits
in a queue still names the value that it was issued with.
"""
