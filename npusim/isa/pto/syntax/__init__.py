"""Reads MLIR text into a tree of operations, without knowing what any of them does.

`parser.parse(text, path)` returns the module as a `tree.Operation`. One rule reads nearly every
op: results, a name, operands and clauses, attributes, types and regions. So a new op usually needs
no change here. For example, both of these lines

    pto.tadd ins(%a, %b : !tile, !tile) outs(%c : !tile)
    "pto.tadd"(%a, %b, %c) : (!tile, !tile, !tile) -> ()

become an operation named `pto.tadd` whose items are `Group("ins", (a, b))` and
`Group("outs", (c,))`. Each operand is the very `Value` that its definition made, and knows its
type. The op's `location` points at its name, and its `span` gives its first and last line.

    tokens                               cuts the text into tokens, and keeps the cursor
    attributes, type_reader, types       read attributes, aliases, `loc(...)` and types
    scopes, results                      resolve SSA names, and work out the types of results
    structured                           reads ops with a syntax of their own, such as `scf.for`
    generic, generic_micro, segments     give an op in generic syntax its custom shape
    blocks                               folds the blocks of a region into one `cf.blocks` op
    value_ops                            renames `pto.addi` and its kin to `arith` and `math` ops
    dump, stages                         cut a compiler's dump into the module after each pass
"""
