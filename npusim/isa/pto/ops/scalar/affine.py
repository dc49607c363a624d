"""MLIR's affine maps, applied to indices."""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from npusim.base.errors import InputError, KernelError, LimitError
from npusim.core.unknown import UNKNOWN
from npusim.isa.pto.ir.kinds import INTEGER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(pure=True)
MAX_MAP_CHARACTERS = 512

Expression = Callable[[Sequence[Any]], Any]
_MAP = re.compile(r"\(([^)]*)\)\s*(?:\[([^\]]*)\])?\s*->\s*\((.*)\)", re.DOTALL)
_KEYWORDS = {"floordiv": "//", "ceildiv": "@", "mod": "%"}
"""Python's operators of the same precedence, so that its parser can read a map."""
_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: a // _divisor(b),
    ast.MatMult: lambda a, b: -(-a // _divisor(b)),
    ast.Mod: lambda a, b: a % _divisor(b),
}


def _divisor(value: int) -> int:
    if value <= 0:
        raise KernelError(f"an affine map divides by {value}, and needs a positive divisor")
    return value


def _expression(tree: ast.expr, names: Sequence[str]) -> Expression:
    match tree:
        case ast.Constant(value=int(number)):
            return lambda values: number
        case ast.Name(id=name) if name in names:
            return operator.itemgetter(names.index(name))
        case ast.UnaryOp(op=ast.USub()):
            operand = _expression(tree.operand, names)
            return lambda values: -operand(values)
        case ast.BinOp() if function := _OPERATORS.get(type(tree.op)):
            left, right = _expression(tree.left, names), _expression(tree.right, names)
            return lambda values: function(left(values), right(values))
    raise InputError(f"'{ast.unparse(tree)[:40]}' is not an affine expression of this map")


def _results(node: Node) -> list[Expression]:
    """Read an op's map, and give each of its results as a function of the op's operands."""
    text = str(node.attribute("map", next(iter(node.literals), "")))
    if len(text) > MAX_MAP_CHARACTERS:
        raise LimitError(
            f"an affine map is longer than the limit of {MAX_MAP_CHARACTERS} characters"
        )
    parts = _MAP.fullmatch(text)
    if parts is None:
        raise InputError(f"{node.name} needs a map, such as affine_map<(d0) -> (d0 * 2)>")
    names = re.findall(r"\w+", f"{parts[1]} {parts[2] or ''}")
    node.takes(*[INTEGER] * len(names))
    python = " ".join(_KEYWORDS.get(word, word) for word in re.findall(r"\w+|\S", parts[3]))
    try:
        results = ast.parse(f"({python},)", mode="eval").body
    except (SyntaxError, MemoryError):
        raise InputError(f"'{parts[3][:40]}' is not a list of affine expressions") from None
    return [_expression(each, names) for each in getattr(results, "elts", [results])]


@ops.value("affine.apply", "affine.min", "affine.max")
def apply(node: Node) -> Step:
    """The map's one result, or the least or the greatest of its results."""
    results, choose = _results(node), max if node.name == "affine.max" else min
    if node.name == "affine.apply" and len(results) > 1:
        raise InputError(f"the map of {node.name} must have one result, and has {len(results)}")

    def step(core: object, *indices: Any) -> Any:
        if any(index is UNKNOWN for index in indices):
            return UNKNOWN
        chosen = choose(result(indices) for result in results)
        return (chosen + (1 << 63)) % (1 << 64) - (1 << 63)

    return step
