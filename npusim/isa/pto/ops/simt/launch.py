"""A launch is one op on the V pipe. The scalar unit runs SIMT arithmetic and atomics alone."""

from collections.abc import Sequence
from math import prod
from typing import Any

from npusim.base.errors import InputError, KernelError
from npusim.core.op import SCALAR
from npusim.core.unknown import UNKNOWN
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.arith.arrays import as_scalar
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
from npusim.isa.pto.simt.compiler import Compiler, thread_definition
from npusim.isa.pto.simt.data_dependence import is_data_dependent, is_indirect
from npusim.isa.pto.simt.launch import SimtFunction, SimtLaunch
from npusim.isa.pto.simt.schedule import Frame, Running
from npusim.isa.pto.simt.threads import (
    MAX_THREADS,
    Dims,
    Registers,
    Threads,
    section_dims,
)
from npusim.isa.pto.syntax.tree import Operation, Region
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable(explicit_sync=True)
_AXES = 3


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
        polls=frozenset(compiler.polls),
        branches=any(operation.regions for operation in region.operations),
        data_dependent=is_data_dependent(region),
        indirect=is_indirect(region),
        source=(out.translator, owner, region),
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
            lanes = threads.alone(node, instruction, arguments)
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
