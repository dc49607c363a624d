"""The types of an op's results, from the types that its custom syntax lists."""

from dataclasses import dataclass, field, replace

from npusim.isa.numerics.formats import FORMATS
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.syntax.types import Type, VectorType, ViewType

_INDEX_RESULTS = frozenset(
    {"memref.dim", "memref.rank", "memref.extract_aligned_pointer_as_index"}
    | {"pto.get_block_idx", "pto.get_block_num", "pto.get_subblock_idx", "pto.get_subblock_num"}
    | {"pto.get_validshape", "pto.eventid_array_get", "pto.get_l2_cache_offset"}
    | {"affine.apply", "affine.min", "affine.max"}
)
_ELEMENT_RESULTS = frozenset(
    {"memref.load", "llvm.extractelement", "vector.extractelement", "vector.extract"}
)
_COMPARISONS = frozenset(
    {"arith.cmpi", "arith.cmpf", "pto.cmpi", "pto.cmpf"}
    | {"math.isnan", "math.isinf", "math.isfinite"}
)


@dataclass(slots=True)
class Signature:
    """The types that follow an op's operands."""

    types: list[Type] = field(default_factory=list)
    arrow: int | None = None
    """How many of the types come before the `->` or `to`, if there is one."""

    def results(self, op: Operation, count: int) -> list[Type]:
        """The result types of an op with `count` results; fewer or more if the text is wrong.

        They follow the arrow. Without one they are the last types, or all of the only type.
        """
        name, types = op.name, self.types
        if self.arrow is not None:
            return types[self.arrow :]
        if name in _INDEX_RESULTS:
            return [FORMATS["i64"]] * (2 if name == "pto.get_validshape" else 1)
        if not types or not count:
            return []
        last = types[-1]
        if name in _ELEMENT_RESULTS:
            return [getattr(last, "element", last)]
        if name in _COMPARISONS:
            truth = FORMATS["i1"]
            return [replace(last, element=truth) if isinstance(last, VectorType) else truth]
        if name == "pto.partition_view" and len(types) == 1 and isinstance(last, ViewType):
            # ptoas prints only the source's type where the result's follows from the sizes.
            shape = tuple(map(_static_size, op.group("sizes").values))
            return [ViewType(last.element, shape, is_partition=True)]
        if name == "math.fpowi":
            return types[:1]
        return types * count if len(types) == 1 else types[-count:]


def _static_size(value: Value) -> int | None:
    size = value.constant
    return size if isinstance(size, int) and size >= 0 else None
