"""Persistent fragments, as `SIMTPersistentFragmentAnalysis.cpp` restricts them.

`ptoas` keeps each element of an `llvm.alloca {pto.persistent}` in a slot, from one SIMT section to
the next. So it has to see which element every access names, once it has unrolled the loops marked
for that, and one section has to give them all a first value.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from npusim.base.errors import Error, KernelError, LimitError
from npusim.base.finding import Finding
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.arith.locals import element_offset
from npusim.isa.pto.folding import fold
from npusim.isa.pto.ir.node import Node, constant
from npusim.isa.pto.ir.scf import Branch, For, control_flow, walk
from npusim.isa.pto.ir.value_rules import is_marked_entry, spelling
from npusim.isa.pto.simt.threads import SLOT_TYPES, SLOTS, section_dims, slots_for
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.syntax.types import VectorType
from npusim.machines import Machine

MAX_UNROLLED = 50_000
_SECTION = "pto.section.simt"


class _Instance(NamedTuple):
    """One copy of an op in the unrolled function."""

    op: Operation
    section: Operation | None
    """The SIMT section that it stands directly in, if any."""
    known: Mapping[Value, Any]


def check(function: Operation, machine: Machine) -> Iterator[Finding]:
    """Yield an error for each of a function's fragments that cannot be kept in slots."""
    taken = 0
    for alloca in function.walk():
        if alloca.name != "llvm.alloca" or "pto.persistent" not in alloca.attributes:
            continue
        try:
            fragment = _Fragment(function, machine, alloca)
            width = slots_for(fragment.element)
            taken = -(-taken // width) * width + fragment.count_resident() * width
            if taken > SLOTS:
                raise _refusal(alloca, f"brings the persistent slots to {taken}, of {SLOTS}")
        except Error as error:
            yield from error.at(alloca.location).findings


def _refusal(op: Operation, reason: str) -> Error:
    return KernelError(f"{op.name} {reason}", op.location, kind="illegal")


class _Fragment:
    """One persistent `llvm.alloca`. Its methods raise the first mistake in its use."""

    def __init__(self, function: Operation, machine: Machine, alloca: Operation) -> None:
        element = alloca.attributes.get("elem_type")
        if not is_marked_entry(function):
            raise _refusal(alloca, "is persistent, and so needs a function marked pto.entry")
        if not isinstance(element, Format) or element.name not in SLOT_TYPES.split():
            raise _refusal(alloca, "is persistent, and so holds integers, f16, bf16 or f32")
        self.function, self.machine, self.alloca, self.element = function, machine, alloca, element
        self.name = f"the persistent {alloca.results[0].name}" if alloca.results else "it"

    def count_resident(self) -> int:
        """Count the elements that the first section stores, and require no others to be used."""
        accesses = list(self._accesses())
        if not accesses:
            raise _refusal(self.alloca, "is persistent, and no SIMT section loads or stores it")
        first = accesses[0][1]
        later = self._dominated(first)
        resident: set[int] = set()
        for op, section, elements in accesses:
            if section is first and op.name == "llvm.store":
                resident.update(elements)
            elif section is not first and section not in later:
                raise _refusal(
                    section, f"can run without the section that first stores {self.name}"
                )
            elif missing := set(elements) - resident:
                reason = f"uses element {min(missing)} of {self.name}, which its first section"
                raise _refusal(op, f"{reason} has not stored")
        for section in later:
            if section_dims(section) != (dims := section_dims(first)):
                raise _refusal(section, f"carries {self.name}, and so needs {list(dims)} threads")
        return len(resident)

    def _accesses(self) -> Iterator[tuple[Operation, Operation, range]]:
        """Follow the pointer to its loads and stores, and yield each one's section and elements."""
        offsets: dict[Value, int] = dict.fromkeys(self.alloca.results, 0)
        constants = fold(self.function, self.machine)
        instances = self._unrolled(self.function.regions[0].operations, None, constants)
        for op, section, known in islice(instances, MAX_UNROLLED):
            pointers = [value for value in op.operands if value in offsets]
            if not pointers:
                continue
            if op.name == "llvm.getelementptr" and op.results:
                offsets[op.results[0]] = offsets[pointers[0]] + self._offset(op, known)
            elif op.name not in ("llvm.load", "llvm.store") or pointers != op.operands[-1:]:
                raise _refusal(op, f"cannot take a pointer into {self.name}")
            elif section is None:
                raise _refusal(op, f"uses {self.name}, and so must stand directly in a {_SECTION}")
            else:
                yield op, section, self._elements(op, offsets[pointers[0]])
        if next(instances, None):
            raise LimitError(
                f"unrolled, the function has more than the limit of {MAX_UNROLLED} ops"
            )

    def _unrolled(
        self, operations: Sequence[Operation], section: Operation | None, known: Mapping[Value, Any]
    ) -> Iterator[_Instance]:
        for op in operations:
            yield _Instance(op, section, known)
            match flow := control_flow(op):
                case For() if section and (trips := _unrolled_trips(op, flow, known)):
                    for index in trips:
                        inner = fold(op, self.machine, {**known, flow.induction: index})
                        yield _Instance(op, section, inner)
                        yield from self._unrolled(flow.body.operations, section, inner)
                case Branch(cases=None) if flow.selector in known:
                    arm = flow.arms[not known[flow.selector]]
                    yield from self._unrolled(arm.operations, section, known)
                case _:
                    owner = op if op.name == _SECTION else None
                    for region in op.regions:
                        yield from self._unrolled(region.operations, owner, known)

    def _offset(self, op: Operation, known: Mapping[Value, Any]) -> int:
        indices = [known.get(index) for index in op.operands[1:]]
        if not all(isinstance(index, int) for index in indices):
            raise _refusal(op, f"needs a constant index into {self.name}")
        return element_offset(Node(op, self.machine, self.function))(*indices)

    def _elements(self, op: Operation, offset: int) -> range:
        type, element = (op.results or op.operands)[0].type, self.element
        if spelling(type) not in (element.name, f"2x{element}", f"4x{element}"):
            raise _refusal(op, f"moves 1, 2 or 4 {element} of {self.name}, not {spelling(type)}")
        lanes = type.lanes if isinstance(type, VectorType) else 1
        if lanes > 1 and (op.attributes.get("volatile_") or "volatile" in op.literals):
            raise _refusal(op, f"cannot be volatile for several elements of {self.name}")
        start, misalignment = divmod(offset, element.size)
        capacity = next(map(constant, self.alloca.operands), None) or 0
        if misalignment:
            raise _refusal(op, f"starts inside an element of {self.name}, at byte {offset}")
        if not 0 <= start <= capacity - lanes:
            raise _refusal(op, f"goes outside the {capacity} elements of {self.name}")
        return range(start, start + lanes)

    def _dominated(self, section: Operation) -> list[Operation]:
        """List the sections that can only be reached through this one."""
        blocks = (region.operations for op in self.function.walk() for region in op.regions)
        block = next(each for each in blocks if section in each)
        return [op for op in walk(block[block.index(section) + 1 :]) if op.name == _SECTION]


def _unrolled_trips(op: Operation, loop: For, known: Mapping[Value, Any]) -> range | None:
    """Give the indices of a loop that `ptoas` writes out: one that asks for it, or has one trip."""
    bounds = [known.get(each) for each in loop.bounds]
    lower, upper, step = (each if isinstance(each, int) else 0 for each in bounds)
    if None in bounds or step <= 0:
        return None
    is_unrolled = op.attributes.get("pto.unroll") == "full" or upper - lower <= step
    return range(lower, upper, step) if is_unrolled else None
