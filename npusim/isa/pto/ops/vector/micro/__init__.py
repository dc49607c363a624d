"""The micro-instructions of the A5 vector unit, as PTOAS documents them in `docs/isa/micro-isa`."""

from npusim.isa.pto.ops.vector.micro import (
    arithmetic,
    convert,
    indexed,
    loads,
    predicates,
    rearrange,
    reduce,
    stores,
    streams,
)

TABLES = (
    arithmetic.ops,
    convert.ops,
    indexed.ops,
    loads.ops,
    predicates.ops,
    rearrange.ops,
    reduce.ops,
    stores.ops,
    streams.ops,
)
