"""Finds the entry function, and what each core of a block runs."""

from typing import NamedTuple

from npusim.base.errors import InputError
from npusim.isa.pto.hardware.state import VECTORS_PER_BLOCK
from npusim.isa.pto.ir.kinds import can_stand_for
from npusim.isa.pto.ir.module import ENTRY_MARKS, Module, name_of
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.syntax.types import PointerType, TileType
from npusim.isa.pto.translate.registry import facts_of
from npusim.machines import Machine

_HELPER_MARKS = ("pto.tileop.helper", "pto.ptodsl.subkernel_helper")
"""`ptoas` treats the call of such a function as one tile op, and puts sync around it."""
_CUBE_SPACES = ("l1", "l0a", "l0b", "l0c")
_BLOCK_PARAMETER = "%__pypto_spmd_"
_PIPE_OPS = ("pto.tpush", "pto.tpop")


class Role(NamedTuple):
    """A core of each block, and the function that it runs."""

    kind: str
    core: int
    function: Operation
    extra: tuple[int, ...] = ()
    """Arguments that follow the caller's: PyPTO passes a vector function its sub-block index."""


def find_roles(
    module: Module, entry: str | int | tuple[str, str] | None, machine: Machine | None = None
) -> list[Role]:
    """List the cores that a launch starts in each block. The machine sets only their number."""
    if isinstance(entry, tuple | list):
        functions = [module.named(name)[0] for name in entry]
    else:
        functions = _default_entry(module) if entry is None else module.named(str(entry))
    if len(functions) == 2:
        cube, vector = sorted(functions, key=lambda function: module.kind(function) != "cube")
        own = [each.name for each in parameters(vector) if each.name.startswith(_BLOCK_PARAMETER)]
        is_named = f"{_BLOCK_PARAMETER}subblock_idx" in own
        by_name = bool(own) and parameters(vector)[-1].name in own
        told_index = not by_name and len(parameters(vector)) == len(parameters(cube)) + 1
        _require_same_arguments(cube, vector, len(own) if by_name else int(told_index))
        both = (
            told_index or is_named or _needs_both_vectors(module, vector, machine, otherwise=False)
        )
    else:
        cube = vector = functions[0]
        kinds = _kinds(module, cube)
        if kinds == {"vector"}:
            count = VECTORS_PER_BLOCK if _shares_its_block(module, vector, machine) else 1
            return [Role("vector", index, vector) for index in range(count)]
        if len(kinds) == 1:
            return [Role(kinds.pop(), 0, cube)]
        told_index, both = False, _needs_both_vectors(module, vector, machine, otherwise=True)
    indices = range(VECTORS_PER_BLOCK if both else 1)
    vectors = [Role("vector", index, vector, (index,) if told_index else ()) for index in indices]
    return [Role("cube", 0, cube), *vectors]


def parameters(function: Operation) -> list[Value]:
    """A function's parameters."""
    return function.regions[0].arguments


def has_explicit_sync(module: Module, function: Operation) -> bool:
    """Whether a function or its callees, helpers apart, hold sync or micro-instructions."""
    names = dict.fromkeys(operation.name for operation in module.reachable(function, _HELPER_MARKS))
    return any(facts_of(name).explicit_sync for name in names if name.startswith("pto."))


def _require_same_arguments(cube: Operation, vector: Operation, own: int) -> None:
    """Refuse a vector function that cannot take the cube function's arguments, or the first few.

    Its last `own` parameters are not the caller's to give.
    """
    given, wanted = parameters(cube), parameters(vector)[: -own or None]
    fits = all(can_stand_for(a.type, b.type) for a, b in zip(given, wanted, strict=False))
    if not fits or len(wanted) > len(given):
        message = f"{name_of(vector)} cannot run on the arguments of {name_of(cube)}"
        hint = "give both the same parameters, or choose one of them with --entry"
        raise InputError(message, vector.location, cube.location, hint=hint)


def _default_entry(module: Module) -> list[Operation]:
    marked = [f for f in module.functions if any(mark in f.attributes for mark in ENTRY_MARKS)]
    candidates = marked or module.uncalled()
    is_pair = sorted(str(module.kind(function)) for function in candidates) == ["cube", "vector"]
    if len(candidates) == 1 or is_pair:
        return candidates
    if not candidates:
        raise InputError("the file has no function to run", module.root.location)
    names = ", ".join(name_of(function) for function in candidates[:12])
    raise InputError("the file has several kernels", hint=f"choose one with --entry: {names}")


def _needs_both_vectors(
    module: Module, function: Operation, machine: Machine | None, *, otherwise: bool
) -> bool:
    """Whether both vector cores run a function. An unsplit pipe on A5 needs only the first."""
    operations = list(module.reachable(function))
    splits = [op.attributes.get("split") for op in operations if op.name.startswith(_PIPE_OPS)]
    if any(splits) or any(op.name == "pto.get_subblock_idx" for op in operations):
        return True
    if splits and machine is not None:
        return not machine.is_a5
    return otherwise


def _shares_its_block(module: Module, function: Operation, machine: Machine | None) -> bool:
    """Whether a kernel with only vector code runs on both vector cores of each block.

    A function of no declared kind is built as a mixed kernel if it has a section, even a lone one.
    That shows only if it asks which of the two cores it is on.
    """
    setting = machine["launch.vectors"] if machine else "infer"
    if setting != "infer":
        return setting == "both"
    names = {op.name for op in module.reachable(function)}
    asks = not names.isdisjoint(("pto.get_subblock_idx", "pto.get_subblock_num"))
    return asks and "pto.section.vector" in names and module.kind(function) is None


def _kinds(module: Module, function: Operation) -> set[str]:
    """The kinds of core that have something to do: as declared, or else by the buffers used."""
    if declared := module.kind(function):
        return {declared}
    kinds, spaces = set(), set()
    for operation in module.reachable(function):
        if operation.name in ("pto.section.cube", "pto.section.vector"):
            kinds.add(operation.name.removeprefix("pto.section."))
        elif operation.name == "func.func" and (kind := module.kind(operation)):
            kinds.add(kind)
        types = (result.type for result in operation.results)
        spaces |= {type.space for type in types if isinstance(type, TileType | PointerType)}
    return kinds or {"cube" if spaces.intersection(_CUBE_SPACES) else "vector"}
