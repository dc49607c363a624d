"""The rows of the 64-bit SIMT instructions.

The fields are those of LinxV5InstrInfoSIMT.td in LinxISA/llvm-project. The high word mostly
repeats a scalar encoding, and the low word widens it. Each operation has a `v.` form, which runs
in every lane, and most have an `l.` form, which runs once for a group.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations, product

from npusim.isa.linx.encoding import simt_registers as regs
from npusim.isa.linx.encoding.forms import Form, Operand
from npusim.isa.linx.encoding.names import INTEGER_TYPES, NEGATED, ROUNDINGS, numbered

PREFIX = 0x7F
"""The low seven bits of every SIMT word."""

ATOMICS = numbered("add and or xor max min")
FLOAT_DTYPES = numbered("fp64 fp32 tf32 hf32 fp16 bf16 hif8 e4m3 e5m2 e3m2 e2m3 - - - e8m0 e6m2")
INTEGER_DTYPES = numbered("u64 u32 u16 u8 - - - - s64 s32 s16 s8")
FLOAT_PAIRS = numbered("e2m1x2 e1m2x2 hif4x2 - - fp16x2 bf16x2 - - e4m3x2 e5m2x2 e6m2x2", 11)
INTEGER_PAIRS = numbered("u4x2 u16x2 - - - - - - s4x2 s16x2", 4)

_SOURCE_BITS = {"left": "19:15 51:47", "right": "24:20 56:52", "third": "31:27 63:59"}
_RESULT_BITS = "11:7 43:39"
_SHARED = {
    "rounding": Operand("25 58:57", names=numbered(ROUNDINGS)),
    "saturate": Operand("12", names=numbered("nosat sat")),
    "shift": Operand("63:59", prefix="<<", omitted=0),
    "first": Operand("63:58"),
    "count": Operand("57:52", bias=1),
}
_NEG = Operand("58:57", names={NEGATED: "neg"}, prefix=".", omitted=0)
_NOT = Operand("58:57", names={NEGATED: "not"}, prefix=".", omitted=0)
_SIGNED, _UNSIGNED, _COUNT = Operand("63:52", signed=True), Operand("63:52"), Operand("57:52")

_ONE = "{left}, ->{dest}"
_TWO = "{left}, {right}, ->{dest}"
_THREE = "{left}, {right}, {third}, ->{dest}"
_IMMEDIATE = "{left}, {imm}, ->{dest}"
_SHIFTED = "{left}, {right}{modifier}{shift}, ->{dest}"
_SELECT = "{third}, {left}, {right}{modifier}, ->{dest}"
_ROUNDED = ", {rounding}, {saturate}"

_LOCAL, _BRIDGED, _CONTIGUOUS, _VARIANT = 1 << 14, 1 << 13, 1 << 12, 1 << 12


class _Family:
    """Makes the rows of the `v.` or of the `l.` instructions."""

    def __init__(self, prefix: str, sources: dict[int, str], results: dict[int, str]) -> None:
        self.prefix = prefix
        self.integers = _sources(regs.spellings(sources, INTEGER_TYPES))
        self.floats = _sources(regs.spellings(sources, regs.FLOAT_TYPES))
        self.dest = _result(results)

    def row(
        self,
        name: str,
        match: int,
        syntax: str,
        operation: str | None = None,
        implied: Mapping[str, int] | None = None,
        **operands: Operand,
    ) -> Form:
        operands = _SHARED | self.integers | {"dest": self.dest} | operands
        implied = {"uniform": self.prefix == "l", **(implied or {})}
        return Form(f"{self.prefix}.{name}", match, syntax, operands, operation or name, implied)

    def rows(
        self, names: str, opcode: int, syntax: str, low: int = 0, **operands: Operand
    ) -> Iterator[Form]:
        """One row for each name, whose place in `names` is its function code."""
        for function, name in numbered(names).items():
            operation = name.removesuffix("i") if "{imm}" in syntax else name
            yield self.row(name, _word(opcode, function, low), syntax, operation, None, **operands)


def _sources(names: dict[int, str]) -> dict[str, Operand]:
    return {name: Operand(bits, names=names) for name, bits in _SOURCE_BITS.items()}


def _result(registers: dict[int, str]) -> Operand:
    return Operand(_RESULT_BITS, names=regs.spellings(registers, regs.WIDTHS))


def _word(opcode: int, function: int, low: int = 0) -> int:
    return (function << 12 | opcode) << 32 | low | PREFIX


def _integer(family: _Family, flag: Operand) -> Iterator[Form]:
    rows = family.rows
    yield from rows("add sub", 0x05, _SHIFTED + ", {saturate}", modifier=_NEG)
    yield from rows("- - and or xor", 0x05, _SHIFTED, modifier=_NOT)
    yield from rows("- - - - - srl sra sll", 0x05, _TWO)
    yield from rows("addi subi", 0x15, _IMMEDIATE, imm=_UNSIGNED)
    yield from rows("- - andi ori xori", 0x15, _IMMEDIATE, imm=_SIGNED)
    yield from rows("- - - - - srli srai slli", 0x15, _IMMEDIATE, imm=_COUNT)
    yield from rows("mul", 0x47, _TWO)
    yield from rows("- - - - - - madd", 0x47, _THREE)
    yield from rows("div - - - rem", 0x57, _TWO)
    yield from rows("max min", 0x5B, _TWO, _VARIANT)
    yield from rows("bxs bxu bic bis ctz clz bcnt rev", 0x67, "{left}, {first}, {count}, ->{dest}")
    yield from rows("csel", 0x77, _SELECT, modifier=_NEG)
    for function, test in numbered("eq ne and or lt ge ltu geu").items():
        name, imm = f"cmp.{test}", _UNSIGNED if test.endswith("u") else _SIGNED
        yield family.row(name, _word(0x45, function), _TWO, dest=flag)
        yield family.row(name + "i", _word(0x55, function), _IMMEDIATE, name, imm=imm, dest=flag)


def _float(family: _Family, flag: Operand) -> Iterator[Form]:
    rows, floats = family.rows, family.floats
    yield from rows("fadd fsub fmul fdiv", 0x4B, _TWO + _ROUNDED, 0, **floats)
    yield from rows("- - - - fmadd fmsub fnmadd fnmsub", 0x4B, _THREE + _ROUNDED, 0, **floats)
    yield from rows("feq fne flt fge feqs fnes flts fges", 0x5B, _TWO, 0, dest=flag, **floats)
    yield from rows("- - fmax fmin", 0x5B, _TWO, _VARIANT, **floats)
    yield from rows("fabs fsqrt frecip fexp", 0x7B, _ONE + _ROUNDED, 0, **floats)


def _converts(family: _Family) -> Iterator[Form]:
    """A convert to a pair takes two sources."""
    kinds = (
        ("fcvt", 0, FLOAT_DTYPES, FLOAT_DTYPES, FLOAT_PAIRS),
        ("fcvti", 1, FLOAT_DTYPES, INTEGER_DTYPES, INTEGER_PAIRS),
        ("icvt", 6, INTEGER_DTYPES, INTEGER_DTYPES, INTEGER_PAIRS),
        ("icvtf", 7, INTEGER_DTYPES, FLOAT_DTYPES, FLOAT_PAIRS),
    )
    for name, function, sources, singles, pairs in kinds:
        operands = family.floats if sources is FLOAT_DTYPES else family.integers
        targets = singles | pairs
        for source, target in product(sources, targets):
            yield family.row(
                f"{name}.{sources[source]}2{targets[target]}",
                _word(0x6B, function, source << 27) | target << 59,
                (_TWO if target in pairs else _ONE) + _ROUNDED,
                name,
                {"source": source, "target": target},
                **operands,
            )


def _memory(family: _Family, contiguous: bool, bridged: bool, local: bool) -> Iterator[Form]:
    """The address is a base, plus lc0 times the size if `contiguous`, plus an index or `imm`."""
    low = (contiguous * _CONTIGUOUS) | (bridged * _BRIDGED) | (local * _LOCAL)
    suffix = ".brg" * bridged + ".local" * local

    def row(name: str, opcode: int, function: int, syntax: str, **operands: Operand) -> Form:
        scale, loads = function % 4, name.startswith("l")
        lane = (f", lc0<<{scale}" if scale else ", lc0") * contiguous
        implied = {"size": 1 << scale, "contiguous": contiguous, "local": local}
        implied["signed"] = loads and function < 4
        word, syntax = _word(opcode, function, low), syntax.replace("+lane", lane)
        operation = "load" if loads else "store"
        return family.row(name + suffix, word, syntax, operation, implied, **operands)

    left, right, third = (family.integers[name] for name in _SOURCE_BITS)
    for function, name in numbered("lb lh lw ld lbu lhu lwu").items():
        syntax = "[{base}+lane, {index}{shift}], ->{dest}"
        yield row(name, 0x09, function, syntax, base=left, index=right)
        for ending, opcode, scale in (("i", 0x19, function % 4), ("i.u", 0x29, 0)):
            imm = Operand("31:20 63:52", signed=True, shift=scale)
            syntax = "[{base}+lane, {imm}], ->{dest}"
            yield row(name + ending, opcode, function, syntax, base=left, imm=imm)
    for function, name in numbered("sb sh sw sd - sh.u sw.u sd.u").items():
        scale = 0 if name.endswith(".u") else function
        shift = Operand("11:7", bias=scale, prefix="<<", omitted=None if scale else 0)
        syntax = "{data}, [{base}+lane, {index}{shift}]"
        yield row(name, 0x49, function, syntax, data=third, base=left, index=right, shift=shift)
        imm = Operand("11:7 31:25 43:39 63:57", signed=True, shift=scale)
        name, syntax = f"{name[:2]}i{name[2:]}", "{data}, [{base}+lane, {imm}]"
        yield row(name, 0x59, function, syntax, data=left, base=right, imm=imm)


def _atomics(family: _Family) -> Iterator[Form]:
    """These follow LinxISA/linx-isa. Their memory orders change nothing here."""
    operands = {"base": family.integers["left"], "data": family.integers["right"]}
    for low, (name, size) in enumerate((("lw", 4), ("sw", 4), ("ld", 8), ("sd", 8))):
        loads = name.startswith("l")
        syntax = "[{base}], {data}" + ", ->{dest}" * loads
        implied = {"size": size, "signed": True, "contiguous": False, "local": False}
        flags = {"aq": 1 << 58, "rl": 1 << 57} if loads else {"rl": 1 << 57, "rd": 1 << 58}
        flags["f"] = 1 << 25
        orders = [each for count in range(len(flags) + 1) for each in combinations(flags, count)]
        for (function, operation), order in product(ATOMICS.items(), orders):
            word = _word(0x0B, function, low << 12) | sum(flags[flag] for flag in order)
            mnemonic = f"{name}.{operation}.{''.join(order)}".removesuffix(".")
            yield family.row(mnemonic, word, syntax, f"atomic.{operation}", implied, **operands)


def _across_lanes(family: _Family) -> Iterator[Form]:
    rows, floats, total = family.rows, family.floats, _result(regs.SCALAR_RESULTS)
    yield from rows("mov", 0x3D, _ONE)
    yield from rows("- psel", 0x77, _SELECT, modifier=_NEG)
    yield from rows("rdadd rdand rdor rdxor", 0x0D, _ONE, dest=total)
    yield from rows("rdmax rdmin", 0x0D, _ONE, _VARIANT, dest=total)
    yield from rows("- - - - rdfadd", 0x0D, _ONE, 0, dest=total, **floats)
    yield from rows("- - rdfmax rdfmin", 0x0D, _ONE, _VARIANT, dest=total, **floats)
    for function, name in numbered("up down bfly idx").items():
        start, operation = "{left}, " + "{right}, " * (name != "bfly"), f"shuffle.{name}"
        imm = Operand("31:25 63:57", signed=name in ("bfly", "idx"))
        by_register, by_immediate = start + "{third}, ->{dest}", start + "{imm}, ->{dest}"
        yield family.row(f"shfv.{name}", _word(0x1D, function), by_register, operation)
        yield family.row(f"shfli.{name}", _word(0x2D, function), by_immediate, operation, imm=imm)


def rows() -> Iterator[Form]:
    """Every row. Where two fit a word, the first is the right one."""
    uniform, mask = regs.SCALAR_SOURCES | regs.SPECIAL_SOURCES, {regs.MASK: "p"}
    group = _Family("l", uniform, regs.SCALAR_RESULTS | mask)
    lane = _Family("v", uniform | regs.VECTOR_SOURCES, regs.VECTOR_RESULTS)
    for family, flags in ((group, regs.SCALAR_RESULTS), (lane, regs.VECTOR_RESULTS | mask)):
        yield from _integer(family, _result(flags))
        yield from _float(family, _result(flags))
        yield from _converts(family)
    yield from _across_lanes(lane)
    yield from _atomics(lane)

    # A store has no result to tell its family by: it is uniform if it names only scalars.
    scalars_only = _Family("l", regs.SCALAR_SOURCES, {})
    for local in (False, True):
        for family, operation in ((group, "load"), (scalars_only, "store")):
            forms = _memory(family, False, False, local)
            yield from (form for form in forms if form.operation == operation)
    for flags_set in product((False, True), repeat=3):
        yield from _memory(lane, *flags_set)
