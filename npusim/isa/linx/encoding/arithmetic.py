"""Rows for the scalar instructions that touch no memory.

The bit patterns are those of PTO-ISA/pto-spec. Where the compiler (LinxISA/llvm-project) gives a
field another meaning, as for operand modifiers and conversion types, the compiler is followed.
"""

from functools import partial

from npusim.isa.linx.encoding.forms import Operand
from npusim.isa.linx.encoding.names import INTEGER_TYPES, PUSH_T, RA, T_SOURCE, numbered
from npusim.isa.linx.encoding.rows import Rows, family, label, long, optional, signed
from npusim.isa.linx.generation import Generation, before, onwards

UNARY = "{left}, ->{dest}"
BINARY = "{left}, {right}, ->{dest}"
TERNARY = "{left}, {right}, {third}, ->{dest}"
IMMEDIATE = "{left}, {imm}, ->{dest}"
TWO_RESULTS = "->{dest}, {dest2}"

SYNC_CORE_WORD = 0x0330A02B
FLOAT_TYPES = numbered("fd fs fh fb")
_NOT = optional("26:25", "- .sw .uw .not")
_EXTENSION = optional("26:25", "- .sw .uw")


def integer() -> Rows:
    """Yield arithmetic, logic and bit fields in 32 and 48 bits."""
    modified = "{left}, {right}{modifier}{shift}, ->{dest}"
    for w, opcode, shift_bits in (("", 0x05, "25:20"), ("w", 0x25, "24:20")):
        rows = partial(family, does="{}" + w)
        yield from rows("add sub", opcode, modified, spelt="{}" + w)
        yield from rows("- - and or xor", opcode, modified, spelt="{}" + w, modifier=_NOT)
        yield from rows("srl sra sll", 0x5000 | opcode, BINARY, spelt="{}" + w)
        match = opcode | 0x10
        yield from rows(
            "srl sra sll", 0x5000 | match, IMMEDIATE, spelt="{}i" + w, imm=Operand(shift_bits)
        )
        for prefix, word, bits in (("", match, "31:20"), ("hl.", long(match), "15:4 47:36")):
            spelt = prefix + "{}i" + w
            yield from rows("add sub", word, IMMEDIATE, spelt=spelt, imm=Operand(bits))
            yield from rows("- - and or xor", word, IMMEDIATE, spelt=spelt, imm=signed(bits))

    yield from family("mul mulu mulw muluw", 0x47, BINARY)
    yield from family("madd maddw", 0x6047, TERNARY)
    divisions = "div divu divw divuw rem remu remw remuw"
    yield from family(divisions, 0x57, BINARY)
    yield from family("max min", 0x405B, BINARY)
    yield from family("maxu minu", 0x0800405B, BINARY)
    select = "{third}, {left}, {right}{modifier}, ->{dest}"
    yield from family("csel", 0x77, select, modifier=optional("26:25", "- - - .neg"))
    bit_field = "{left}, {first}, {count}, ->{dest}"
    first, count = Operand("31:26"), Operand("25:20", bias=1)
    yield from family("bxs bxu bic bis ctz clz bcnt rev", 0x67, bit_field, first=first, count=count)

    wide = partial(family, does="hl.{}", spelt="hl.{}")
    yield from wide("mul mulu", long(0x47), "{left}, {right}, " + TWO_RESULTS)
    yield from wide("madd maddw", long(0x6047), "{left}, {right}, {third}, " + TWO_RESULTS)
    yield from wide(divisions, long(0x57), "{left}, {right}, " + TWO_RESULTS)
    concatenate = "{left}, {right}, {count}, " + TWO_RESULTS
    yield from wide("ccat ccatw", long(0x105D), concatenate, count=Operand("47:41"))
    scaled = "{left}, {right}, {count}, ->{dest}"
    yield from wide("miadd misub", long(0x4D), scaled, count=Operand("15:4 47:41"))
    yield from _insertions()


def _insertions() -> Rows:
    """Yield `hl.bfi`, whose fields the compiler counted in bytes at first, and later in bits.

    No file says when that changed. But the older compiler only doubled a constant of 2, 3 or 4
    bytes, and in bits its words would name a range that wraps all the way round.
    """
    match, syntax = long(0x204D), "{left}, {right}, {first}, {count}, ->{dest}"
    insert = partial(family, "hl.bfi", match, syntax)
    older, newer = before(Generation.V0_58_3), onwards(Generation.EARLY)
    yield from insert("bfi.bytes", only=older, first=Operand("12:10"), count=Operand("6:4", bias=1))
    yield from insert(
        "bfi", only=[Generation.V0_58_3], first=Operand("9:4"), count=Operand("15:10")
    )
    for size in (2, 3, 4):
        yield from family(
            "hl.bfi",
            match | size << 10 | (size - 1) << 4,
            syntax.replace("{first}, {count}", f"{size}, {size - 1}"),
            "bfi.bytes",
            only=newer,
            implied={"first": size, "count": size},
        )
    yield from insert("bfi", only=newer, first=Operand("15:10"), count=Operand("9:4"))


def constants() -> Rows:
    """Yield immediates and addresses. `setret` is `addtpc` to `ra`, so it comes first."""
    setret = partial(family, syntax="{target}, ->ra", does="mov", implied={"dest": RA})
    yield from setret("c.setret", 0x5016, target=label("10:6", signed=False))
    yield from setret("setret", 0x507, target=label("31:12", signed=False))
    yield from setret("hl.setret", long(0x507), target=label("15:4 47:28", signed=False))
    load = partial(family, syntax="{imm}, ->{dest}")
    word, wide, page = signed("31:12"), "15:4 47:28", {"shift": 12}
    yield from load("addtpc", 0x07, implied=page, imm=word)
    yield from load("hl.addtpc", long(0x07), does="addtpc", implied=page, imm=signed(wide))
    yield from load("c.movi", 0x16, does="mov", imm=signed("10:6"))
    yield from load("lui", 0x17, does="mov", implied=page, imm=word)
    yield from load("hl.lui", long(0x17), does="mov", implied={"shift": 32}, imm=Operand(wide))
    yield from load("hl.lis", long(0x0D), does="mov", imm=signed(wide))
    yield from load("hl.liu", long(0x1D), does="mov", imm=Operand(wide))


def compressed() -> Rows:
    """Yield the 16-bit forms, most of which push their result on T."""
    push = {"dest": PUSH_T}
    rows = partial(family, spelt="c.{}", implied=push)
    yield from family("c.movr", 0x06, UNARY, "mov")
    yield from rows("add sub and or", 0x08, "{left}, {right}, ->t")
    yield from rows("addi", 0x0C, "{left}, {imm}, ->t", "add")
    for code, name in numbered("sext.b sext.h sext.w zext.b zext.h zext.w").items():
        extended = push | {"first": 0, "count": 8 << (code % 3)}
        operation = "bxs" if name.startswith("s") else "bxu"
        yield from rows(name, 0x401C + (code << 11), "{left}, ->t", operation, implied=extended)
    on_top = partial(family, spelt="c.{}i", step=1 << 11, implied=push | {"left": T_SOURCE})
    yield from on_top("cmp.eq cmp.ne", 0x2C, "t#1, {imm}, ->t", imm=signed("10:6"))
    yield from on_top("sll srl", 0x102C, "t#1, {imm}, ->t", imm=Operand("10:6"))


def conditions() -> Rows:
    """Yield comparisons into a register or the block's own branch, and jumps inside a block."""
    for kind, opcode, result in (("cmp", 0x45, ", ->{dest}"), ("setc", 0x65, "")):
        rows = partial(family, does=kind + ".{}")
        syntax, spelt = "{left}, {right}{modifier}" + result, kind + ".{}"
        yield from rows("eq ne - - lt ge ltu geu", opcode, syntax, spelt=spelt, modifier=_EXTENSION)
        yield from rows("- - and or", opcode, syntax, spelt=spelt, modifier=_NOT)
        syntax = "{left}, {imm}" + (result or "{shift}")
        for prefix, match, bits, shift_bits in (
            ("", opcode | 0x10, "31:20", "11:7"),
            ("hl.", long(opcode | 0x10), "15:4 47:36", "27:23"),
        ):
            shift = Operand(shift_bits, prefix="<<", omitted=0)
            against = partial(rows, spelt=prefix + kind + ".{}i", shift=shift)
            yield from against("eq ne and or lt ge", match, syntax, imm=signed(bits))
            yield from against("- - - - - - ltu geu", match, syntax, imm=Operand(bits))
    yield from family("setc.eq setc.ne", 0x26, "{left}, {right}", spelt="c.{}")
    yield from family("setc.tgt", 0x1C, "{left}", spelt="c.{}")
    yield from family("setc.tgt", 0x403B, "{left}")
    near = "11:7 31:25"
    branches = "b.eq b.ne b.lt b.ge b.ltu b.geu"
    yield from family(branches, 0x27, "{left}, {right}, {target}", target=label(near))
    yield from family("jr", 0x6027, "{left}, {imm}", imm=signed(near, 1))
    yield from family("j b.z b.nz", 0x37, "{target}", target=label("11:7 31:15"))


def floating() -> Rows:
    """Yield floating point in the integer registers. `type` and `result_type` index the types."""
    for code, name in FLOAT_TYPES.items():
        rows = partial(family, spelt="{}." + name, implied={"type": code})
        typed = code << 25
        yield from rows("fadd fsub fmul fdiv", typed | 0x4B, BINARY)
        yield from rows("fmadd fmsub fnmadd fnmsub", typed | 0x404B, TERNARY)
        yield from rows("feq fne flt fge - - fmax fmin", typed | 0x5B, BINARY)
        yield from rows("feq fne flt fge", typed | 0x0800005B, BINARY, spelt="{}s." + name)
        yield from rows("fabs fsqrt frecip fexp", typed | 0x7B, UNARY)
    for mnemonics, match, sources, results in (
        ("fcvt", 0x6B, "fd fs fh fb", FLOAT_TYPES),
        ("fcvta fcvtm fcvtn fcvtp fcvtz", 0x106B, "fd fs fh fb", INTEGER_TYPES),
        ("scvtf", 0x606B, "sd sw sh sb", FLOAT_TYPES),
        ("ucvtf", 0x706B, "ud uw uh ub", FLOAT_TYPES),
    ):
        for code, name in numbered(sources).items():
            for result_code, result in results.items():
                word = result_code << 27 | code << 25 | match
                types = {"type": code, "result_type": result_code}
                spelt = f"{{}}.{name}2{result}"
                yield from family(mnemonics, word, UNARY, spelt=spelt, implied=types)


def queues() -> Rows:
    """Yield the queue manager's rows. Each letter after the last dot sets a bit."""
    for name, match, syntax, bits, suffixes in (
        ("qmt", 0x7D, BINARY, {"e": 41, "r": 42, "s": 43, "i": 44}, "i ie is ir ies ier"),
        ("qmt", 0x7D, UNARY, {"e": 41, "r": 42, "s": 43, "i": 44}, "- e s r es er"),
        ("qpush", 0x107D, BINARY, {"e": 41, "r": 42, "h": 43}, "- h e r he hr er her"),
        ("qpop", 0x207D, "{left}, " + TWO_RESULTS, {"e": 41, "r": 42}, "- e r er"),
    ):
        for suffix in suffixes.split():
            flags = {letter: int(letter in suffix) for letter in bits}
            word = long(match) | sum(flags[letter] << bit for letter, bit in bits.items())
            mnemonic = f"hl.{name}.{suffix}".removesuffix(".-")
            yield from family(mnemonic, word, syntax, name, implied=flags)


def system() -> Rows:
    """Yield system registers, host requests, the barrier, and upkeep of unmodelled caches."""
    number, wide = Operand("31:20"), Operand("15:4 47:36")
    get, put = "{imm}, ->{dest}", "{left}, {imm}"
    yield from family("ssrget - - lsrget", 0x3B, get, imm=number)
    yield from family("ssrset", 0x103B, put, imm=number)
    yield from family("ssrswap", 0x203B, IMMEDIATE, imm=number)
    yield from family("ssrget", long(0x3B), get, spelt="hl.{}", imm=wide)
    yield from family("ssrset", long(0x103B), put, spelt="hl.{}", imm=wide)
    short = partial(family, spelt="c.{}", imm=Operand("10:6"))
    yield from short("ssrget", 0x802C, "{imm}, ->t", implied={"dest": PUSH_T})
    yield from short("ebreak", 0xC02C, "{imm}")
    yield from family("ebreak", 0x0010102B, "{imm}", imm=Operand("27:24"))
    yield from family("assert", 0x102B, "{left}")
    yield from family("acrc acre", 0x302B, "{imm}", step=1 << 24, imm=Operand("23:20"))
    yield from family("sync.core", SYNC_CORE_WORD, only=onwards(Generation.LATE))

    hint = partial(family, does="nop", step=1 << 20)
    yield from hint("fence.d", 0x202B, "{old}, {new}", old=Operand("27:24"), new=Operand("23:20"))
    yield from hint("fence.i", 0x1000202B)
    yield from hint("bse bwe bwi bwt", 0x2B, "{left}")
    for cache, match in (("bc", 0x402B), ("ic", 0x502B), ("dc", 0x602B)):
        yield from hint("iva", match, "{left}", spelt=cache + ".{}")
        yield from hint("- iall", match, spelt=cache + ".{}")
    yield from hint("- - cva civa isw csw cisw", 0x602B, "{left}", spelt="dc.{}")
    yield from family("dc.zva", 0x0070602B, "{left}")
    yield from hint("ia iv iav", 0x702B, "{left}", spelt="tlb.{}")
    yield from hint("tlb.iall", 0x0030702B)
