"""Finds what the card would get wrong in the tile ops whose operands are all constant.

Such findings come from an op's step, which sees addresses and shapes. So these ops are translated
alone, without their loops and branches, and their steps are called. No data is moved.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from npusim.base.finding import Finding
from npusim.core.options import Options
from npusim.isa.pto.hardware.state import Cluster, Device
from npusim.isa.pto.hardware.values import Pointer
from npusim.isa.pto.ir.kinds import BUFFER, TILE
from npusim.isa.pto.syntax.tree import Operation, Value
from npusim.isa.pto.syntax.types import MultiTileType, PointerType
from npusim.isa.pto.translate.emit import Emitter, Translator
from npusim.isa.pto.translate.entry import parameters
from npusim.isa.pto.translate.registry import Step, lookup
from npusim.isa.pto.verify.code import Code
from npusim.memory.host import FIRST_ADDRESS
from npusim.memory.space import Space

_STAND_IN_BYTES = 1 << 40
"""Every GM parameter is taken to point to this many addresses, with no bytes behind them."""
_WRONG_RESULT = ("overlap", "device")
"""The kinds of finding that say that an op's own result is wrong."""


def check(code: Code, translator: Translator) -> Iterator[Finding]:
    """Yield the findings of those ops. One that may do no harm is at most a warning."""
    device = Device(code.machine, Options(values=False), Space("gm"))
    cluster = Cluster(device, block=0, slot=0)
    core = cluster.cube if translator.kind == "cube" else cluster.vectors[0]
    stand_in = device.gm.reserve("", FIRST_ADDRESS, 1)
    stand_in.end += _STAND_IN_BYTES
    start = Pointer(device.gm, stand_in.base)
    for function, operations in code.by_function.items():
        pointers = [each for each in parameters(function) if _is_gm_pointer(each)]
        constant = _constant_ops(operations, {*code.known, *pointers})
        if any(map(_is_tile_op, constant)):
            steps = _straight_line(Emitter(translator, function), code, constant, pointers)
            for _ in steps(core, *[start._replace(name=each.name) for each in pointers]):
                pass
    yield from _graded(code, device.findings)


def _graded(code: Code, findings: Iterable[Finding]) -> Iterator[Finding]:
    """Keep an error only if its op is sure to run, and any wrong values in a tile are used."""
    certain = {op.location: op for op in code.operations if code.severity(op) == "error"}
    users = Counter(value for op in code.operations for value in set(op.operands))
    for finding in findings:
        op = certain.get(finding.locations[0])
        is_harmless = op is None or (finding.kind in _WRONG_RESULT and _is_unused(op, users))
        is_error = finding.severity == "error"
        yield replace(finding, severity="warning") if is_error and is_harmless else finding


def _is_unused(op: Operation, users: Counter[Value]) -> bool:
    """Whether an op writes only tiles that no other op names."""
    outs = op.group("outs").values
    return bool(outs) and all(TILE.holds(each.type) and users[each] == 1 for each in outs)


def _is_gm_pointer(value: Value) -> bool:
    return isinstance(value.type, PointerType) and value.type.space == "gm"


def _is_tile_op(op: Operation) -> bool:
    return bool(op.group("outs").values)


def _constant_ops(operations: Sequence[Operation], known: set[Value]) -> list[Operation]:
    """Pick the tile ops whose operands are constant, and the ops that make those operands."""
    changed = {
        value
        for op in operations
        if not (_is_tile_op(op) or op.group("ins").values or _only_names_bytes(op))
        for value in op.operands
        if TILE.holds(value.type)
    }
    constant = []
    for op in operations:
        is_wanted = _is_tile_op(op) or _only_names_bytes(op)
        if is_wanted and known.issuperset(op.operands) and changed.isdisjoint(op.results):
            constant.append(op)
            known.update(op.results)
    return constant


def _only_names_bytes(op: Operation) -> bool:
    """Whether an op makes a tile, a view or a pointer, and changes none that it is given."""
    if op.regions or not op.results or not all(map(_has_elements, op.results)):
        return False
    definition = lookup(op.name)
    return definition is not None and (definition.form == "value" or definition.facts.idempotent)


def _has_elements(value: Value) -> bool:
    return BUFFER.holds(value.type) or isinstance(value.type, MultiTileType)


def _straight_line(
    out: Emitter, code: Code, operations: Sequence[Operation], pointers: Sequence[Value]
) -> Step:
    """Translate ops one after another. One that fails is passed over, as are its users."""
    for op in operations:
        for value in op.operands:
            if value in code.known:
                out.alias(value, out.bind(code.known[value]))
        with out.block("try:"):
            out.operation(op)
        out.line("except FAILURES: pass")
    out.line("yield from ()")
    return out.compile(pointers)
