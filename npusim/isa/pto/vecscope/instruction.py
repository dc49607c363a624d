"""What a builder says about its vector instruction, and the helpers that builders share."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from npusim.base.errors import InputError, UnsupportedError
from npusim.base.text import plural
from npusim.isa.pto.ir.kinds import Kind, is_mask
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Value
from npusim.isa.pto.translate.registry import Step
from npusim.isa.pto.vecscope.registers import Mask

T = TypeVar("T")


class VectorInstruction(NamedTuple):
    """One static instruction. Its steps take the vector unit and then the operands."""

    step: Step
    """The step that returns the results, except the one that `advance` gives."""
    advance: Step | None = None
    """The step that returns the last result, where that is a scalar. It reads no register."""
    memory: str = ""
    """The instruction's access to UB: `load`, `store`, or empty for none."""
    mode: str = ""
    """The distribution, the kind of fence, or `merge`, for the timing model."""
    lanewise: bool = False
    """Whether each part of the result needs only the same part of each vector operand."""
    mask_lanes: int = 0
    """The lanes that its last mask is read as, if what that turns off is not used; or else 0."""
    masked_operands: int | None = None
    """The number of vector operands whose inactive lanes are not used, or None for all of them."""
    only_lanes: Mask | None = None
    """The lanes of its vector operands that it can use at all, if those are not all."""
    load_parts: int = 0
    """The number of equal parts of a load's results that each come from the same part of the bytes.
    If that is not 0, the step takes `wanted`: the parts that are used."""
    serial: bool = False
    """Whether it depends on the iterations before, so that its loop cannot be batched."""
    indirect: bool = False
    """Whether data in UB may decide which bytes are accessed."""
    empty_state: bool = False
    """Whether the alignment state that it returns holds nothing, and so links no iterations."""
    block_stride: int = 1
    """Blocks of UB from each of its eight to the next, if that is a constant, for timing."""


def mnemonic(node: Node) -> str:
    """An op's name without its dialect."""
    return node.name.rpartition(".")[2]


def optional(kind: Kind, present: bool) -> tuple[Kind, ...]:
    """List, for `Node.takes`, an operand that only some forms of an op have."""
    return (kind,) if present else ()


def has_mask(node: Node) -> bool:
    """Whether an op's last operand is a mask."""
    return bool(node.operands) and is_mask(node.operands[-1].type)


def require_results(node: Node, count: int) -> list[Value]:
    """Return an op's results, of which it must have this many."""
    if len(node.results) != count:
        wanted = plural(count, "result")
        raise InputError(f"{node.name} gives {wanted}, and has {len(node.results)}")
    return node.results


def word(node: Node, attribute: str) -> object:
    """Read the quoted word among an op's operands, which generic syntax has as an attribute."""
    return node.attribute(attribute, next(iter(node.literals), None))


def group_count(node: Node, lanes: int) -> int:
    """Read how many equal groups an op's attributes divide its lanes into."""
    groups = node.attribute("group", node.attribute("num_groups", 1))
    if not isinstance(groups, int) or groups < 1 or lanes % groups:
        raise InputError(f"{node.name} cannot divide {lanes} lanes into {groups} equal groups")
    return groups


def inferred(node: Node, what: str) -> None:
    """Note that the manuals name something without defining it."""
    if node.machine["vector.undocumented"] == "refuse":
        raise UnsupportedError(
            f"no manual defines {what}", hint="set vector.undocumented=infer to run it anyway"
        )


def keyword(node: Node, what: str, written: object, choices: Mapping[Any, T]) -> T:
    """Look up a word in a table that has all that `ptoas` knows, so that any other is a mistake."""
    known = ", ".join(map(str, choices))
    for key, choice in choices.items():
        if str(key).lower() == str(written).lower():
            if str(key) != str(written):
                node.illegal(f"spells its {what} '{written}'", f"write {key}")
            return choice
    raise InputError(f"{node.name} has the unknown {what} '{written}'", hint=f"try {known}")
