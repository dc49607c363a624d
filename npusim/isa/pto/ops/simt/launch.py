"""A launch is one op on the V pipe. The scalar unit runs SIMT arithmetic and atomics alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from npusim.core.access import Access
from npusim.core.errors import KernelError
from npusim.core.op import SCALAR, Op, Site
from npusim.core.unknown import UNKNOWN
from npusim.isa.numerics.formats import Array, Format
from npusim.isa.pto.emit import Emitter
from npusim.isa.pto.node import Node
from npusim.isa.pto.ops.scalar.arith import on_one_lane
from npusim.isa.pto.ops.scalar.lanes import as_lanes, as_scalar
from npusim.isa.pto.ops.simt import maths, memory
from npusim.isa.pto.ops.simt.body import Code, Compiler, Frame, is_steered_by_data, plain
from npusim.isa.pto.ops.simt.threads import Dims, Registers, Threads
from npusim.isa.pto.ops.vector.body import free_values
from npusim.isa.pto.registry import OpTable, Step
from npusim.isa.pto.state import AICore
from npusim.isa.pto.syntax.tree import Operation, Region, Value
from npusim.isa.pto.syntax.types import VectorType

ops = OpTable(explicit_sync=True)
scalar_ops = OpTable()


class Function(NamedTuple):
    """Static SIMT code."""

    site: Site
    unit: str
    code: Code
    parameters: Sequence[Value]
    branches: bool = False
    steered: bool = False
    """Whether its cycles depend on data."""


class Launch(Op):
    """Runs at its start, then takes its stores back until its end."""

    def __init__(self, function: Function, core: AICore, dims: Dims, *arguments: Any) -> None:
        super().__init__(function.site, function.unit)
        self.function = function
        self.threads = Threads(core, dims)
        self.arguments = arguments
        self.results: list[Any] | None = None

    def apply(self) -> Any:
        pairs = zip(self.function.parameters, self.arguments, strict=True)
        arguments = [_lifted(*pair) for pair in pairs]
        self.results = self.function.code(self.threads, {}, arguments)
        self.work = self.threads.work
        return self.results

    def read(self) -> list[tuple[Array, Array, Array]]:
        stores: list[tuple[Array, Array, Array]] = []
        self.threads.undo = stores
        self.apply()
        staged = [(data, positions, data[positions]) for data, positions, _ in stores]
        for data, positions, old in reversed(stores):
            data[positions] = old
        return staged

    def publish(self, staged: list[tuple[Array, Array, Array]]) -> Any:
        for data, positions, new in staged:
            data[positions] = new
        return self.results

    def skip(self) -> None:
        unknown = any(argument is UNKNOWN for argument in self.arguments)
        if self.function.steered or (unknown and self.function.branches):
            UNKNOWN.refuse()
        self.threads.dry = True
        self.apply()

    def footprint(self) -> Sequence[Access]:
        """Until it has run, it might touch anything in UB and in the buffers that it is given."""
        if self.results is not None:
            return self.threads.accesses()
        pointers = [each.pointer for each in self.arguments if hasattr(each, "pointer")]
        places = [(each.space, each.space.below(each.address)) for each in pointers]
        if self.unit != SCALAR:
            ub = self.threads.core.space("ub")
            places.append((ub, ub.allocations[0]))
        return [Access(space, "write", near.base, near.data.size) for space, near in places if near]


def _lifted(parameter: Value, argument: Any) -> Any:
    if isinstance(parameter.type, Format | VectorType):
        return as_lanes(0 if argument is UNKNOWN else argument, parameter.type)
    return argument


def _launcher(out: Emitter, node: Node, owner: Operation, region: Region) -> str:
    """The start of the expression that launches a region, up to its dimensions."""
    code = Compiler(out.translator, owner).region(region)
    branches = any(operation.regions for operation in region.operations)
    function = Function(
        node.site, "V", code, region.arguments, branches, is_steered_by_data(region)
    )
    out.flush()
    return f"yield {out.bind(Launch)}({out.bind(function)}, core"


@ops.inline("pto.simt_launch")
def simt_launch(out: Emitter, node: Node) -> None:
    """Also a `func.call` of a SIMT entry, whose dimensions were stored beforehand."""
    callee = out.translator.module.callee(out.function, node.attribute("callee"))
    body, operands = callee.regions[0], out.names(node.operands)
    if node.name == "func.call":
        dims, arguments = f"{out.bind(_stored_dims)}(core)", operands
    else:
        dims, arguments = f"({out.pack(operands[:3])})", operands[3:]
        node.require_passable(node.operands[3:], body.arguments)
    out.line(f"{_launcher(out, node, callee, body)}, {out.pack([dims, *arguments])})")


@ops.inline("pto.section.simt")
def section(out: Emitter, node: Node) -> None:
    dims = node.group("dims").items or tuple(node.attribute(f"dim{axis}") for axis in "XYZ")
    operations = node.operation.regions[0].operations
    region = Region(list(free_values(operations)), operations)
    arguments = out.pack([out.bind(dims), *out.names(region.arguments)])
    out.line(f"{_launcher(out, node, out.function, region)}, {arguments})")


@ops.value("pto.store_vfsimt_info")
def store_info(node: Node) -> Step:
    def step(core: AICore, z: int, y: int, x: int) -> None:
        core.state(Registers).dims = x, y, z

    return step


def _stored_dims(core: AICore) -> Dims:
    dims = core.state(Registers).dims
    if dims is None:
        raise KernelError("a SIMT entry is called before any pto.store_vfsimt_info")
    return dims


@scalar_ops.value(*maths.BUILDERS)
def scalar_maths(node: Node) -> Step:
    return on_one_lane(node, maths.BUILDERS[node.name](node))


@scalar_ops.sequence(*memory.ATOMICS, "pto.ldg", "pto.stg")
def scalar_memory(node: Node) -> Step:
    statement = plain(node)

    def code(threads: Threads, frame: Frame, operands: Sequence[Any]) -> list[Any]:
        return list(statement(threads, frame, *operands))

    function = Function(node.site, SCALAR, code, node.operands)
    type = node.results[0].type if node.results else None

    def step(core: AICore, *operands: Any) -> Any:
        results = yield Launch(function, core, (1, 1, 1), *operands)
        if type is None or results is None:
            return UNKNOWN
        return as_scalar(results[0][0, ...], type) if isinstance(type, Format) else results[0][0]

    return step
