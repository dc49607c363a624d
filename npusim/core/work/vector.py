"""What one vector scope executed, as hashable data. Equal shapes compare equal.

Registers are numbers. An instruction depends on the latest earlier step that has one of its
`sources` among its `results`, which may lie in the previous iteration of a loop. A register that
no step has written is ready from the start. Scalar arithmetic is left out.
"""

from typing import Literal, NamedTuple

PriceClass = Literal[
    "simple", "add", "convert", "multiply", "exp", "divide", "sqrt", "log", "precise_divide",
    "reduce_max", "reduce_sum", "interleave", "shuffle", "gather", "sort", "merge",
    "copy", "load", "store", "fence",
]  # fmt: skip
"""Instructions of one class cost the same. `simple` is the cheapest that computes anything, such
as `abs`, `max` or a logic op. `copy` stands in a tile op that only loads and stores."""


class Instruction(NamedTuple):
    """One micro-instruction or VMI op."""

    name: str
    """Without its `pto.`, such as `vadd`, `vmi.vadd` or `mem_bar`."""
    price: PriceClass
    bits: int
    """The width of an element of its first vector operand, or else result; 0 if it has neither."""
    sources: tuple[int, ...]
    """The vector, mask and alignment registers that it reads."""
    results: tuple[int, ...]
    memory: str = ""
    """`load` or `store`, if it accesses UB."""
    mode: str = ""
    """The distribution of a load or store, or the kind of a `mem_bar`, such as `VST_VLD`."""
    is_float: bool = False
    copies: int = 1
    """How many physical registers the widest operand of a VMI op fills."""
    block_stride: int = 1
    """For a load or a store: blocks of UB from each of its eight to the next, if known."""


class Move(NamedTuple):
    """Renames registers, all at once and at no cost: how values are carried round a loop."""

    sources: tuple[int, ...]
    results: tuple[int, ...]


class Loop(NamedTuple):
    """Iterations that all ran the same steps. A loop whose iterations differ becomes several."""

    trips: int
    body: tuple["Step", ...]


Step = Instruction | Move | Loop


class VectorWork(NamedTuple):
    """A whole scope. Of each branch, only the arm that was taken is here."""

    body: tuple[Step, ...]
