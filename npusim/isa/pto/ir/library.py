"""Which implementation of the tile ops a kernel is written for.

`ptoas` lowers tile ops either to calls of the pto-isa headers or, for A5, through its own TileLib
templates. The two differ in a few corners, which docs/tile-ops.md lists.
"""

from functools import lru_cache

from npusim.base.finding import Finding
from npusim.isa.numerics.convert import constant, extremes
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.numerics.grids import GRIDS
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Operation

_VPTO_MARKS = ("pto.kernel", "pto.aicore")
_CUBE_AND_DMA_MICRO_OPS = ("pto.mte_", "pto.mad", "pto.load_cbuf", "pto.copy_")
_WITHOUT_TEMPLATE = frozenset(
    f"pto.{name}"
    for names in (
        ("taddc", "tsubc", "taddsc", "tsubsc", "taddrelu", "taxpy", "tpow", "tpows"),
        ("tconcatidx", "tpartargmax", "tpartargmin", "mgather", "mscatter"),
        ("tquant", "tquant.mx", "tget_scale_addr", "tprefetch", "tprint"),
    )
    for name in names
)
"""Tile ops that only pto-isa implements."""
_GUESSED = Finding(
    "library",
    "note",
    "the file names no pto.backend, and was taken to be for TileLib. Plain ptoas takes it to be "
    "for pto-isa, which gives other values for some ops that it has",
    hint="say which with --set tile.library=tilelib or pto-isa, or name pto.backend in the module",
)


def follows_tilelib(node: Node) -> bool:
    """Whether the op behaves as TileLib has it; see the machine option `tile.library`."""
    library = node.machine["tile.library"]
    if library != "auto":
        return library == "tilelib"
    if not (node.machine.is_a5 and _uses_vpto(node.function)):
        return False
    if not node.function.inherited("pto.backend"):
        node.findings.append(_GUESSED)
    return True


@lru_cache(maxsize=4)
def _uses_vpto(function: Operation) -> bool:
    """Whether a function names TileLib's backend, vpto, or names none and has signs of it."""
    if backend := function.inherited("pto.backend"):
        return bool(backend == "vpto")
    names = {op.name for op in function.walk()}
    if any(name.startswith(_CUBE_AND_DMA_MICRO_OPS) for name in names):
        return True
    marked = any(mark in function.attributes for mark in _VPTO_MARKS)
    return marked and names.isdisjoint(_WITHOUT_TEMPLATE)


def pad_value(node: Node, word: str, element: Format) -> Array:
    """The element that `zero`, `min` or `max` stands for. TileLib's floats stay finite."""
    least, greatest = extremes(element)
    if element.is_float and word != "zero" and follows_tilelib(node):
        greatest = GRIDS[element.part or element.name].largest
        least = -greatest
    return constant(node.choose("pad", word, {"zero": 0, "min": least, "max": greatest}), element)
