"""Applies a function of arrays to plain SSA values, as the scalar unit holds them."""

from typing import Any

import numpy as np

from npusim.core.op import Site
from npusim.core.task import Operand, ScalarLoad
from npusim.core.unknown import UNKNOWN
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.arith import arrays
from npusim.isa.pto.arith.arrays import as_scalar, format_of
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.types import Type
from npusim.isa.pto.translate.registry import Step


def one_lane(node: Node) -> Step:
    """Build the step that applies an op of `arrays` to plain SSA values."""
    return on_one_lane(node, arrays.lanewise(node))


def on_one_lane(node: Node, function: arrays.Function) -> Step:
    """Build the step that applies any function of stored arrays to plain SSA values."""
    sources = [operand.type for operand in node.operands]
    targets = [result.type for result in node.results]

    def plain(stored: Any, type: Type) -> Any:
        return arrays.as_scalar(stored, type) if isinstance(type, Format) else stored

    def step(core: AICore, *operands: Any) -> Any:
        if any(operand is UNKNOWN for operand in operands):
            return UNKNOWN if len(targets) == 1 else (UNKNOWN,) * len(targets)
        results = function(*map(arrays.as_lanes, operands, sources))
        if len(targets) == 1:
            return plain(results, targets[0])
        return tuple(map(plain, results, targets))

    return step


class TypedLoad(ScalarLoad):
    """A scalar load that decodes what it reads, as bf16 and short vectors need."""

    def __init__(self, site: Site, source: Operand, type: Type, *, cached: bool = False) -> None:
        super().__init__(site, source, cached=cached)
        self.type = type

    def read(self) -> Any:
        stored = np.array(self.source.load())
        return stored if stored.ndim else as_scalar(stored, format_of(self.type))
