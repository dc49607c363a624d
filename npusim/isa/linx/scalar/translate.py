"""A scalar block as one Python function, which takes the registers and returns the next pc.

Only numbers and names of our own reach the source.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import CodeType

from npusim.base.errors import Error
from npusim.base.location import Location
from npusim.core.block import BlockCode
from npusim.isa.linx.code import TEMPLATES, Code
from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding.forms import Instruction
from npusim.isa.linx.scalar import integer
from npusim.isa.linx.scalar.source import Operands, Source
from npusim.isa.linx.scalar.statements import emit, emit_start
from npusim.isa.linx.watchdog import MEMORY, Flow

MAX_INNER_JUMPS = 1 << 22
"""How often one execution of a block may jump inside itself."""

JUMPS = {
    "j": "True",
    "jr": "True",
    "b.z": "not taken",
    "b.nz": "taken",
    **{f"b.{name}": condition for name, condition in integer.CONDITIONS.items()},
}
_KIND_CODES = {"STD": 0, "FP": 1, "AUX": 2}
_TRANSFER_CODES = (
    names.FALL,
    names.DIRECT,
    names.COND,
    names.CALL,
    names.RET,
    names.IND,
    names.ICALL,
)
"""The transfers, in the order in which `lsrget` numbers them."""


@dataclass(frozen=True, slots=True)
class Translation:
    """A block's function, which each processing element binds to its own memory."""

    function: CodeType
    pcs: Sequence[int]
    """The instruction behind each line of the function's body."""
    accesses: Sequence[Location]
    """The instruction behind each load and store, in order. Empty if the block has jumps."""
    code: BlockCode
    flow: Flow
    hides_state: bool


def translate(block: Sequence[Instruction], code: Code, source: Source) -> Translation:
    """Translate the instructions of a block, by way of an empty `source`."""
    first, end = block[0], block[-1].pc + block[-1].size
    body = block[1:] if first.operation == "start" else block
    transfer = first.fields.get("transfer", names.FALL)
    if first.operation in ("FRET.RA", "FRET.STK"):
        transfer = names.RET
    successors = _successors(first, transfer, end)
    accesses: list[Location] = []
    jumps = any(instruction.operation in JUMPS for instruction in body)
    source.pc, source.block_state = first.pc, _block_state(first, transfer, successors)
    try:
        if first.operation == "start":
            source.begin(first)
            emit_start(source, first)
            source.end()
        _defaults(source, block, transfer, end)
        if jumps:
            _with_jumps(source, body, _next_pc(successors))
        else:
            for instruction in body:
                source.pc = instruction.pc
                emit(source, instruction)
                if added := source.loads + source.stores - len(accesses):
                    accesses += [code.locate(instruction.pc)] * added
            source.line(f"return {_next_pc(successors)}")
    except Error as error:
        raise error.at(code.locate(source.pc)) from None
    module = compile("\n".join(["def block(r):", *source.lines]), "<linx block>", "exec")
    function = next(each for each in module.co_consts if isinstance(each, CodeType))
    static = _describe(block, transfer, source, code)
    predictable = not (jumps or source.hides_state)
    flow = Flow(
        successors=successors if predictable else None,
        steering=source.steering,
        writes=source.writes | (MEMORY if source.stores else 0),
        link=next((each.fields["target"] for each in body if "setret" in each.mnemonic), None),
        returns=predictable and transfer == names.RET,
    )
    return Translation(function, source.pcs, accesses, static, flow, source.hides_state)


def _describe(block: Sequence[Instruction], transfer: int, source: Source, code: Code) -> BlockCode:
    return BlockCode(
        location=code.locate(block[0].pc),
        opcode=_opcode(block[0]),
        instructions=len(block),
        branches=transfer in (names.COND, names.IND, names.ICALL, names.RET),
        reads=source.reads,
        writes=source.writes,
        constants=source.constants,
        loads=source.loads,
        stores=source.stores,
        steps=source.dataflow.steps(),
    )


def _opcode(first: Instruction) -> str:
    if first.operation == "trace" or first.operation in TEMPLATES:
        return first.mnemonic
    unit = first.mnemonic.rpartition(".")[2]
    return unit if first.operation == "start" and unit in ("AUX", "FP") else "STD"


def _defaults(source: Source, block: Sequence[Instruction], transfer: int, end: int) -> None:
    """Without a `setc` a block falls through, or returns to `ra`."""
    operations = {instruction.operation for instruction in block}
    if transfer == names.COND or not operations.isdisjoint(JUMPS):
        source.line("taken = False")
    if transfer >= names.IND and block[0].operation == "start":
        to_link = transfer == names.RET and "setc.tgt" not in operations
        source.line(f"target = {source.read(names.RA) if to_link else end}")


def _successors(first: Instruction, transfer: int, end: int) -> tuple[int, ...] | None:
    """List where the block can go, the taken way first, or give None if a register says."""
    if transfer == names.COND:
        return first.fields["target"], end
    if transfer in (names.DIRECT, names.CALL):
        return (first.fields["target"],)
    return (end,) if transfer == names.FALL else None


def _block_state(
    first: Instruction, transfer: int, successors: tuple[int, ...] | None
) -> dict[int, str]:
    """Give the block's address, where it goes if taken, and a word of its kind and transfer."""
    kind = _KIND_CODES.get(_opcode(first), 0)
    if _opcode(first) == "AUX":
        return {0: str(first.pc), 2: str(kind)}
    taken = "taken" if transfer == names.COND else "True"
    control = f"{kind | _TRANSFER_CODES.index(transfer) << 4} | {taken} << 7"
    return {0: str(first.pc), 1: str(successors[0]) if successors else "target", 2: control}


def _next_pc(successors: tuple[int, ...] | None) -> str:
    return "target" if successors is None else " if taken else ".join(map(str, successors))


def jump_statement(source: Source, instruction: Instruction) -> str:
    """Give the statement of a jump inside a block."""
    target = integer.EXPRESSIONS["add"] if instruction.operation == "jr" else "{target}"
    jump = f"if {JUMPS[instruction.operation]}: at = {target}; continue"
    return jump.format_map(Operands(source, instruction))


def _with_jumps(source: Source, body: Sequence[Instruction], successor: str) -> None:
    """Write a loop over the stretches between jumps. A jump elsewhere leaves the block."""
    jumps = [instruction for instruction in body if instruction.operation in JUMPS]
    inside = {instruction.pc for instruction in body}
    indirect = any(jump.operation == "jr" for jump in jumps)
    targets = inside if indirect else inside & {jump.fields["target"] for jump in jumps}
    source.settle_queues()
    source.line(f"at = {body[0].pc}")
    source.line(f"for _ in range({MAX_INNER_JUMPS}):")
    for instruction in body:
        source.pc = instruction.pc
        if instruction is body[0] or instruction.pc in targets:
            if instruction is not body[0]:
                source.settle_queues()
                source.line(f"at = {instruction.pc}")
            source.depth = 2
            source.line(f"if at == {instruction.pc}:")
            source.depth = 3
        if instruction.operation in JUMPS:
            source.settle_queues()
            source.begin(instruction)
            source.end()
            source.line(jump_statement(source, instruction))
        else:
            emit(source, instruction)
    source.line(f"return {successor}")
    source.depth = 2
    source.line("return at")
    source.depth = 1
    source.line(f"pe.give_up({MAX_INNER_JUMPS})")
