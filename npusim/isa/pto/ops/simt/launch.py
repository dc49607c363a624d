"""A launch is one op on the V pipe. The scalar unit runs SIMT arithmetic and atomics alone."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

from npusim.base.errors import InputError, KernelError
from npusim.core.access import Access
from npusim.core.op import SCALAR, Op, Site
from npusim.core.unknown import UNKNOWN
from npusim.core.work.aicore import ThreadWork
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.arith.arrays import as_lanes, as_scalar
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.kinds import described
from npusim.isa.pto.ir.module import name_of
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.scf import free_values
from npusim.isa.pto.ir.value_rules import (
    numbers,
)
from npusim.isa.pto.ops.simt import memory
from npusim.isa.pto.ops.simt.rules import (
    outside_simt_code,
)
from npusim.isa.pto.simt import schedule
from npusim.isa.pto.simt.compiler import Compiler, thread_definition
from npusim.isa.pto.simt.data_dependence import is_data_dependent
from npusim.isa.pto.simt.schedule import Code, Frame, Running
from npusim.isa.pto.simt.threads import (
    MAX_THREADS,
    Dims,
    Registers,
    Threads,
    check_dims,
    section_dims,
)
from npusim.isa.pto.simt.undo_log import Cells, UndoLog
from npusim.isa.pto.syntax.tree import Operation, Region, Value
from npusim.isa.pto.syntax.types import VectorType
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(explicit_sync=True)
_AXES = 3


class SimtFunction(NamedTuple):
    """The code of a launch, with what its text tells about it."""

    site: Site
    unit: str
    code: Code
    parameters: Sequence[Value]
    pauses: bool = False
    branches: bool = False
    data_dependent: bool = False
    """Whether its cycles depend on data."""


class SimtLaunch(Op):
    """One launch of threads. It runs at its start, and takes its stores back until its end."""

    def __init__(self, function: SimtFunction, core: AICore, dims: Dims, *arguments: Any) -> None:
        super().__init__(function.site, function.unit)
        check_dims(dims)
        self.function = function
        self.aicore = core
        self.dims = dims
        self.arguments = arguments
        self._undo_log: UndoLog | None = None
        """The log of the launch's accesses, once it has run."""

    def apply(self) -> None:
        self._run(undoable=self.function.pauses)

    def read(self) -> list[tuple[Cells, Array]]:
        undo_log = self._run(undoable=True)
        stores, atomics = undo_log.contents("write"), undo_log.contents("atomic")
        undo_log.undo()
        self.publish(atomics)
        return stores

    def publish(self, staged: list[tuple[Cells, Array]]) -> None:
        for cells, values in staged:
            cells.put(values)

    def skip(self) -> None:
        unknown = any(argument is UNKNOWN for argument in self.arguments)
        if self.function.data_dependent or (unknown and self.function.branches):
            UNKNOWN.refuse()
        self._run(dry=True)

    def footprint(self) -> Sequence[Access]:
        """List the accesses. Before the run, those are all of UB and of the given buffers."""
        if self._undo_log:
            return self._undo_log.accesses()
        pointers = [each.pointer for each in self.arguments if hasattr(each, "pointer")]
        places = [(each.space, each.space.below(each.address)) for each in pointers]
        if self.unit != SCALAR:
            ub = self.aicore.space("ub")
            places.append((ub, ub.allocations[0]))
        return [Access(space, "write", near.base, near.data.size) for space, near in places if near]

    def _run(self, *, dry: bool = False, undoable: bool = False) -> UndoLog:
        pairs = zip(self.function.parameters, self.arguments, strict=True)
        arguments = [_lifted(*pair) for pair in pairs]
        make_threads = partial(Threads, self.aicore, self.dims, dry=dry, undoable=undoable)
        threads = schedule.run(self.function.code, make_threads, arguments)
        self.work, self._undo_log = ThreadWork(threads.issues, threads.gm_rounds), threads.undo_log
        return threads.undo_log


def _lifted(parameter: Value, argument: Any) -> Any:
    if isinstance(parameter.type, Format | VectorType):
        return as_lanes(0 if argument is UNKNOWN else argument, parameter.type)
    return argument


def _check_callee(node: Node, callee: Operation) -> None:
    body = callee.regions[0]
    if "pto.simt_entry" not in callee.attributes:
        node.illegal(f"launches {name_of(callee)}, which is not marked pto.simt_entry")
    if body.yielded:
        node.illegal(f"launches {name_of(callee)}, which returns a value")
    for given, wanted in zip(node.operands[_AXES:], body.arguments, strict=True):
        if given.type != wanted.type:
            node.illegal(
                f"needs {described(wanted.type)} as {given.name}, which is {described(given.type)}"
            )


def _launcher(out: Emitter, node: Node, owner: Operation, region: Region) -> str:
    """Compile a region, and return the expression that launches it, up to its dimensions."""
    compiler = Compiler(out.translator, owner)
    code = compiler.region(region)
    function = SimtFunction(
        node.site,
        "V",
        code,
        region.arguments,
        pauses=compiler.pauses,
        branches=any(operation.regions for operation in region.operations),
        data_dependent=is_data_dependent(region),
    )
    return f"{out.bind(SimtLaunch)}({out.bind(function)}, core"


def _dims_are_words(node: Node) -> str | None:
    return None if node.name == "func.call" else numbers(*["i32"] * _AXES)(node)


@ops.inline("pto.simt_launch", rules=(_dims_are_words,))
def simt_launch(out: Emitter, node: Node) -> None:
    """Launch a SIMT entry. A `func.call` of one takes the dimensions that were stored before."""
    callee = out.translator.module.callee(out.function, node.attribute("callee"))
    body, operands = callee.regions[0], out.names(node.operands)
    if node.name == "func.call":
        dims, arguments = f"{out.bind(_stored_dims)}(core)", operands
    else:
        dims, arguments = f"({out.pack(operands[:_AXES])})", operands[_AXES:]
        node.require_passable(node.operands[_AXES:], body.arguments)
        _check_callee(node, callee)
    out.issue([], f"{_launcher(out, node, callee, body)}, {out.pack([dims, *arguments])})")


@ops.inline("pto.section.simt")
def section(out: Emitter, node: Node) -> None:
    """Launch a region, which takes the values that it uses from around it."""
    node.ignore("dimX", "dimY", "dimZ")
    dims = section_dims(node.operation)
    sizes = [each for each in dims if isinstance(each, int)]
    if not len(sizes) == len(dims) == _AXES:
        raise InputError(f"{node.name} needs three whole numbers, as in <<<32, 1, 1>>>")
    if min(sizes) < 1 or prod(sizes) > MAX_THREADS:
        node.illegal(f"must have 1 to {MAX_THREADS} threads, and has {sizes}")
    operations = node.operation.regions[0].operations
    region = Region(list(free_values(operations)), operations)
    arguments = out.pack([out.bind(dims), *out.names(region.arguments)])
    out.issue([], f"{_launcher(out, node, out.function, region)}, {arguments})")


@ops.value("pto.store_vfsimt_info", rules=(numbers(*["i32"] * _AXES),))
def store_info(node: Node) -> Step:
    def step(core: AICore, z: int, y: int, x: int) -> None:
        core.state(Registers).dims = x, y, z

    return step


def _stored_dims(core: AICore) -> Dims:
    dims = core.state(Registers).dims
    if dims is None:
        raise KernelError("a SIMT entry is called before any pto.store_vfsimt_info")
    return dims


@ops.sequence(*memory.ATOMICS, "pto.ldg", "pto.stg", explicit_sync=False)
def scalar_memory(node: Node) -> Step:
    """Run a thread's memory op on the scalar unit, as a launch of one thread."""
    instruction = thread_definition(node.name).build(node)
    if node.name in memory.GLOBAL_ACCESSES:
        node.facts = node.facts._replace(rules=(*node.facts.rules, outside_simt_code))

    def step(core: AICore, *operands: Any) -> Any:
        result = UNKNOWN

        def code(threads: Threads, frame: Frame, arguments: Sequence[Any]) -> Running:
            nonlocal result
            lanes = instruction(threads, *arguments)
            if node.results and not threads.dry:
                type = node.results[0].type
                result = as_scalar(lanes[0, ...], type) if isinstance(type, Format) else lanes[0]
            yield from ()
            return []

        yield SimtLaunch(
            SimtFunction(node.site, SCALAR, code, node.operands), core, (1, 1, 1), *operands
        )
        return result

    return step
