"""One instruction as Python statements.

Besides the names of `integer` and `floating`, they use `load` and `store` and their `atomic_`
twins, `copy` and `fill`, `queues`, the processing element `pe` and its floating-point unit `fpu`.
"""

from collections.abc import Callable, Mapping
from functools import partial

from npusim.base.errors import KernelError, UnsupportedError
from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding.access import PAIR, POST
from npusim.isa.linx.encoding.forms import WORD_MASK, Instruction, ones
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.scalar import floating, integer
from npusim.isa.linx.scalar.source import Operands, Source
from npusim.isa.linx.watchdog import MEMORY

CACHE_LINE = 64
_SLOT = 8
_SAVED = range(names.A0, names.T_SOURCE)
_MAY_BE_CONSTANT = ("mov", "add", "sub", "or")
_MEANINGLESS = {
    **dict.fromkeys(("reserved", "XB", "ESAVE", "ERCOV"), "pto-spec only reserves its encoding"),
    "acre": "it returns from a trap, and npusim takes none",
}


def emit(source: Source, instruction: Instruction) -> None:
    """Write an instruction that does not jump."""
    operation, source.inputs = instruction.operation, 0
    source.dataflow.begin(operation)
    kind, _, condition = operation.partition(".")
    if refused := refusal(instruction, source.generation):
        raise refused
    source.begin(instruction)
    if operation in integer.EXPRESSIONS:
        _compute(source, instruction, integer.EXPRESSIONS[operation])
    elif operation in floating.EXPRESSIONS:
        _compute(source, instruction, floating.EXPRESSIONS[operation])
    elif kind == "setc" and condition in integer.CONDITIONS:
        _set_condition(source, instruction, condition)
    elif kind == "atomic":
        _atomic(source, instruction, condition)
    elif operation in _SPECIAL:
        _SPECIAL[operation](source, instruction)
    elif operation not in ("nop", "stop", "trace"):
        raise UnsupportedError(f"{instruction.mnemonic} is not supported in a scalar block")
    source.end()


def emit_start(source: Source, instruction: Instruction) -> None:
    """Write a block's BSTART, which may set the return address."""
    if "link" in instruction.fields:
        source.write(names.RA, str(instruction.fields["link"]))


def refusal(instruction: Instruction, generation: Generation) -> UnsupportedError | None:
    """Give the error for a scalar instruction that decodes, but has no meaning here."""
    if instruction.operation in _MEANINGLESS:
        reason = _MEANINGLESS[instruction.operation]
    elif instruction.operation in floating.EXPRESSIONS and not _has_formats(
        instruction, generation
    ):
        reason = f"no manual defines it in the {generation} encoding"
    else:
        return None
    return UnsupportedError(f"{instruction.mnemonic} is not supported: {reason}")


def _has_formats(instruction: Instruction, generation: Generation) -> bool:
    """Tell whether its types are known. Since release 0.58.5, conversions take `.fb` as E4M3."""
    operation, fields = instruction.operation, instruction.fields
    if "result_type" in fields and generation.since(Generation.EARLY):
        return True
    source = 0 if operation in floating.FROM_INTEGER else fields["type"]
    result = fields["result_type"] if operation in floating.TO_FLOAT else 0
    return floating.E4M3 not in (source, result)


def _compute(source: Source, instruction: Instruction, template: str) -> None:
    fields = instruction.fields
    expression = template.format_map(Operands(source, instruction))
    reads_nothing = not (fields.get("left") or fields.get("right"))
    constant = reads_nothing and instruction.operation in _MAY_BE_CONSTANT
    _write_results(source, fields, expression, constant=constant)


def _set_condition(source: Source, instruction: Instruction, condition: str) -> None:
    test = integer.CONDITIONS[condition].format_map(Operands(source, instruction))
    source.line(f"taken = {test}")
    source.steering |= source.inputs


def _write_results(
    source: Source, fields: Mapping[str, int], expression: str, *, constant: bool = False
) -> None:
    if "dest2" in fields:
        first, second = source.temporary(expression, 2)
        source.write(fields["dest"], first)
        source.write(fields["dest2"], second)
    else:
        source.write(fields["dest"], expression, constant=constant)


def _extended(value: str, width: int) -> str:
    return value if width == 8 else f"({integer.signed(value, 8 * width)} & {WORD_MASK:#x})"


def _addresses(source: Source, instruction: Instruction) -> tuple[list[str], str | None]:
    """Give the address of an access, or both of a pair's, and any updated base."""
    operands, update = Operands(source, instruction), instruction.fields.get("update")
    total = integer.EXPRESSIONS["add"].format_map(operands)
    if update is None:
        return [total], None
    base, total = source.temporary(f"{operands['a']}, {total}", 2)
    if update == PAIR:
        return [total, f"{total} + {instruction.fields['width']}"], None
    return [base if update == POST else total], total


def _load(source: Source, instruction: Instruction) -> None:
    fields, results = instruction.fields, []
    addresses, updated = _addresses(source, instruction)
    for address in addresses:
        source.count_load()
        loaded = f"load({address}, {fields['width']})"
        results.append(_extended(loaded, fields["width"]) if fields["signed"] else loaded)
    _write_results(source, fields, ", ".join([*results, updated] if updated else results))


def _store(source: Source, instruction: Instruction) -> None:
    fields = instruction.fields
    addresses, updated = _addresses(source, instruction)
    for address, data in zip(addresses, ("data", "data2"), strict=False):
        source.stores += 1
        source.line(f"store({address}, {fields['width']}, {source.read(fields[data])})")
    if updated:
        source.write(fields["dest"], updated)


def _take(source: Source, instruction: Instruction) -> tuple[str, str]:
    """Write an atomic's load. Give the arguments that name its bytes, and their old value."""
    place = f"{source.read(instruction.fields['left'])}, {instruction.fields['width']}"
    source.count_load()
    return place, source.temporary(f"atomic_load({place})")[0]


def _give(source: Source, instruction: Instruction, old: str) -> None:
    """Write the result of an atomic. Only a word is sign-extended."""
    width = instruction.fields["width"]
    if "dest" in instruction.fields:
        source.write(instruction.fields["dest"], _extended(old, width) if width == 4 else old)


def _atomic(source: Source, instruction: Instruction, name: str) -> None:
    place, old = _take(source, instruction)
    width, operand = instruction.fields["width"], source.read(instruction.fields["right"])
    # Sign extension keeps the order of unsigned numbers too.
    operands = Operands(source, instruction, a=_extended(old, width), b=_extended(operand, width))
    new = integer.EXPRESSIONS[integer.ATOMICS.get(name, name)].format_map(operands)
    source.stores += 1
    source.line(f"atomic_store({place}, {new})")
    _give(source, instruction, old)


def _compare_and_swap(source: Source, instruction: Instruction) -> None:
    place, old = _take(source, instruction)
    operands, mask = Operands(source, instruction), ones(8 * instruction.fields["width"])
    source.stores += 1
    source.line(f"if {old} == ({operands['b']} & {mask}): atomic_store({place}, {operands['c']})")
    _give(source, instruction, old)


def _load_reserved(source: Source, instruction: Instruction) -> None:
    _, old = _take(source, instruction)
    source.line(f"pe.reserve({source.read(instruction.fields['left'])})")
    _give(source, instruction, old)


def _store_conditional(source: Source, instruction: Instruction) -> None:
    """Store and give 0 if the address is still reserved. Otherwise touch nothing, and give 1."""
    fields = instruction.fields
    address, value = source.read(fields["left"]), source.read(fields["right"])
    (lost,) = source.temporary(f"int(not pe.redeem({address}))")
    source.stores += 1
    source.inputs |= MEMORY
    source.line(f"if not {lost}: atomic_store({address}, {fields['width']}, {value})")
    source.write(fields["dest"], lost)


def _queue(method: str, source: Source, instruction: Instruction) -> None:
    (queue,) = source.temporary(f"queues[{source.read(instruction.fields['left'])}]")
    source.count_load()
    source.line(f"atomic_load({queue}.mirror, 8)")
    _compute(source, instruction, f"{queue}.{method}")
    source.stores += 1
    source.line(f"atomic_store({queue}.mirror, 8, {queue}.changes)")


def _frame(source: Source, instruction: Instruction) -> None:
    """Save or restore a range of registers just below the caller's sp, and move sp."""
    first, last, size = (instruction.fields[name] for name in ("first", "last", "size"))
    count = (last - first) % len(_SAVED) + 1
    if size < count * _SLOT:
        raise KernelError(f"a frame of {size} bytes cannot hold {count} registers")
    entering, sp = instruction.operation == "FENTRY", source.read(names.SP)
    if instruction.operation == "FRET.RA":
        source.line(f"target = {source.read(names.RA)}")
    (top,) = source.temporary(sp if entering else f"({sp} + {size}) & {WORD_MASK:#x}")
    for index in range(count):
        register = _SAVED[(first - _SAVED.start + index) % len(_SAVED)]
        slot = f"{top} - {(index + 1) * _SLOT}, {_SLOT}"
        if entering:
            source.stores += 1
            source.line(f"store({slot}, {source.read(register)})")
        else:
            source.count_load()
            source.write(register, f"load({slot})")
    source.write(names.SP, f"({top} - {size}) & {WORD_MASK:#x}" if entering else top)
    if instruction.operation == "FRET.STK":
        source.line(f"target = {source.read(names.RA)}")


def _request(source: Source, instruction: Instruction) -> None:
    for register in (*names.ARGUMENT_REGISTERS, names.X1):
        source.read(register)
    source.hides_state = True
    source.write(names.A0, f"pe.request({instruction.fields['imm']})")


def _system_register(source: Source, instruction: Instruction) -> None:
    number = instruction.fields["imm"]
    source.hides_state |= number in names.CLOCKS
    source.write(instruction.fields["dest"], f"pe.system_register({number})")


def _block_state(source: Source, instruction: Instruction) -> None:
    number = instruction.fields["imm"]
    if number not in source.block_state:
        raise KernelError(f"this block has no local state register {number}")
    source.inputs |= source.steering
    source.write(instruction.fields["dest"], source.block_state[number])


def _plain(
    template: str, *, loads: int = 0, stores: int = 0, hides_state: bool = False
) -> Callable[[Source, Instruction], None]:
    def write(source: Source, instruction: Instruction) -> None:
        source.loads += loads
        source.stores += stores
        source.hides_state |= hides_state
        text = template.format_map(Operands(source, instruction))
        source.write(instruction.fields.get("dest", names.ZERO), text)

    return write


_SPECIAL: Mapping[str, Callable[[Source, Instruction], None]] = {
    "load": _load,
    "store": _store,
    "cas": _compare_and_swap,
    "lr": _load_reserved,
    "sc": _store_conditional,
    **dict.fromkeys(("FENTRY", "FEXIT", "FRET.RA", "FRET.STK"), _frame),
    "qmt": partial(_queue, "manage({b}, {i}, {s}, {r})"),
    "qpush": partial(_queue, "push({b}, {h})"),
    "qpop": partial(_queue, "pop()"),
    "MCOPY": _plain("copy({a}, {b}, {c})", loads=1, stores=1),
    "MSET": _plain("fill({a}, {b}, {c})", stores=1),
    "dma": _plain(f"copy({{b}}, {{a}}, {CACHE_LINE})", loads=1, stores=1),
    "dc.zva": _plain(f"fill({{a}} & -{CACHE_LINE}, 0, {CACHE_LINE})", stores=1),
    "setc.tgt": _plain("target = {a}"),
    "acrc": _request,
    "lsrget": _block_state,
    "ssrget": _system_register,
    "ssrset": _plain("pe.set_system_register({imm}, {a})", hides_state=True),
    "ssrswap": _plain("pe.swap_system_register({imm}, {a})", hides_state=True),
    "assert": _plain("pe.require({a})"),
    "ebreak": _plain("pe.breakpoint({imm})"),
}
