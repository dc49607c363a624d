"""Rows for scalar loads, stores and atomics.

The address is `left` plus the second operand. `width` is in bytes, and `update` says whether that
sum is also a result, to be used before (`PRE`) or after (`POST`) the access.
"""

from collections.abc import Collection, Iterator
from functools import partial

from npusim.isa.linx.encoding.forms import Operand
from npusim.isa.linx.encoding.names import PUSH_T, T_SOURCE, numbered
from npusim.isa.linx.encoding.rows import Rows, destination, family, long, optional, signed, source
from npusim.isa.linx.generation import Generation, before, onwards

PAIR, PRE, POST = 1, 2, 3
"""These are the prefixes of the 48-bit forms."""

_SIZES = numbered("b h w d")
_LOAD_TYPES = numbered("b h w d bu hu wu")
_ORDERS = {0: ""} | numbered(".rl .aq .aqrl .f .rlf .aqf .aqrlf", 1)
_RELAXED, _RELEASE, _ACQUIRE, _FAR = 0, 1, 2, 4
_ATOMIC = 0x0B
_OPERATIONS = "add and or xor smax smin umax umin"
_LATE = onwards(Generation.LATE)
_LATE_STORES = {
    "sw.sub": 0x4000300B,
    "sd.sub": 0x4000500B,
    "sb.add": 0x8000300B,
    "sb.sub": 0xC000300B,
    "sh.add": 0x8000500B,
    "sh.sub": 0xC000500B,
}
_COMBINE = "[{left}], {right}"
_EXCHANGE = "[{left}], {right}, ->{dest}"
_COMPARE = "[{left}], {right}, {third}, ->{dest}"
_INDEXED = "[{left}, {right}{modifier}{shift}]"
_OFFSET = "[{left}, {imm}]"


def _literal(bits: str) -> Operand:
    return Operand(bits, signed=True, shift=2, relative=True)


def _scalings(scale: int) -> Iterator[tuple[bool, int]]:
    """Yield whether an offset is unscaled, and its shift. Bytes have no unscaled form."""
    yield False, scale
    if scale:
        yield True, 0


def _suffix(prefix: int, unscaled: bool) -> str:
    """Spell what follows the name of a load or store, such as `.u`, `p.u` or `.upr`."""
    if prefix in (PRE, POST):
        return (".u" if unscaled else ".") + ("pr" if prefix == PRE else "po")
    return ("p" if prefix == PAIR else "") + (".u" if unscaled else "")


def loads() -> Rows:
    """Yield every way of loading each width."""
    one, two = ", ->{dest}", ", ->{dest}, {dest2}"
    for code, letters in _LOAD_TYPES.items():
        name, function, scale = "l" + letters, code << 12, code & 3
        fields = {"width": 1 << scale, "signed": int(code < 3)}
        rows = partial(family, does="load", implied=fields)
        yield from rows(name, function | 0x09, _INDEXED + one)
        literal, match = "[{target}]" + one, function | 0x39
        yield from rows(f"{name}.pcr", match, literal, target=_literal("31:15"))
        yield from rows(f"hl.{name}.pcr", long(match), literal, target=_literal("15:4 47:31"))
        for prefix in (PAIR, PRE, POST):
            mnemonic, match = f"hl.{name}{_suffix(prefix, False)}", long(function | 0x09, prefix)
            yield from rows(mnemonic, match, _INDEXED + two, implied=fields | {"update": prefix})
        for unscaled, shift in _scalings(scale):
            mnemonic, match = f"{name}i{_suffix(0, unscaled)}", function | (0x19 + 0x10 * unscaled)
            yield from rows(mnemonic, match, _OFFSET + one, imm=signed("31:20", shift))
            offset = signed("15:6 47:36", shift)
            yield from rows(f"hl.{mnemonic}", long(match), _OFFSET + one, imm=offset)
            for prefix in (PAIR, PRE, POST):
                yield from rows(
                    f"hl.{name}i{_suffix(prefix, unscaled)}",
                    long(match, prefix),
                    _OFFSET + two,
                    implied=fields | {"update": prefix},
                    imm=signed("10:6 47:36", shift),
                )
    for name, match, scale in (("c.lwi", 0x0A, 2), ("c.ldi", 0x1A, 3)):
        fields = {"width": 1 << scale, "signed": int(scale < 3), "dest": PUSH_T}
        offset = signed("15:11", scale)
        yield from family(name, match, _OFFSET + ", ->t", "load", implied=fields, imm=offset)


def stores() -> Rows:
    """Yield every way of storing each width."""
    for scale, letter in _SIZES.items():
        name, width = "s" + letter, {"width": 1 << scale}
        literal = partial(family, syntax="{data}, [{target}]", does="store", implied=width)
        match, near, far = scale << 12 | 0x69, _literal("11:7 31:20"), _literal("15:4 27:23 47:36")
        yield from literal(f"{name}.pcr", match, data=source(15), target=near)
        yield from literal(f"hl.{name}.pcr", long(match), data=source(31), target=far)
        for unscaled, shift in _scalings(scale):
            function = (scale + 4 * unscaled) << 12
            yield from _indexed_stores(name, function | 0x49, width | {"shift": shift}, unscaled)
            yield from _offset_stores(name + "i", function | 0x59, width, unscaled, shift)
    for name, match, scale in (("c.swi", 0x2A, 2), ("c.sdi", 0x3A, 3)):
        fields, offset = {"width": 1 << scale, "data": T_SOURCE}, signed("15:11", scale)
        yield from family(name, match, "t#1, " + _OFFSET, "store", implied=fields, imm=offset)


def _indexed_stores(name: str, match: int, fields: dict[str, int], unscaled: bool) -> Rows:
    address = "[{left}, {right}{modifier}" + (f"<<{fields['shift']}]" if fields["shift"] else "]")
    mnemonic = name + _suffix(0, unscaled)
    yield from family(
        mnemonic, match, "{data}, " + address, "store", implied=fields, data=source(27)
    )
    for prefix in (PAIR, PRE, POST):
        yield from family(
            f"hl.{name}{_suffix(prefix, unscaled)}",
            long(match, prefix),
            _long_store(address, prefix),
            "store",
            implied=fields | {"update": prefix},
            data=source(43),
            data2=source(6),
            dest=destination(11),
        )


def _offset_stores(
    name: str, match: int, fields: dict[str, int], unscaled: bool, shift: int
) -> Rows:
    rows = partial(family, syntax="{data}, " + _OFFSET, does="store", implied=fields)
    mnemonic, offset = name + _suffix(0, unscaled), signed("11:7 31:25", shift)
    yield from rows(mnemonic, match, data=source(15), left=source(20), imm=offset)
    rows = partial(rows, data=source(31), data2=source(6), left=source(36), dest=destination(11))
    yield from rows(f"hl.{mnemonic}", long(match), imm=signed("15:6 27:23 47:41", shift))
    for prefix, high_bits in ((PAIR, "15:11"), (PRE, "10:6"), (POST, "10:6")):
        yield from rows(
            f"hl.{name}{_suffix(prefix, unscaled)}",
            long(match, prefix),
            syntax=_long_store(_OFFSET, prefix),
            implied=fields | {"update": prefix},
            imm=signed(f"{high_bits} 27:23 47:41", shift),
        )


def _long_store(address: str, prefix: int) -> str:
    return "{data}, {data2}, " + address if prefix == PAIR else "{data}, " + address + ", ->{dest}"


def prefetches() -> Rows:
    """Yield the prefetch hints, of which some also give the address."""
    yield from family("prf", 0x7009, _INDEXED, "nop")
    yield from family("prfi.u", 0x7029, _OFFSET, "nop", imm=signed("31:20"))
    level = optional("15:11", "l1 l2 l3", ", ")
    for mnemonic, with_result, match, address in (
        ("hl.prf", "hl.prf.a", 0x7009, _INDEXED),
        ("hl.prfi.u", "hl.prfi.ua", 0x7029, _OFFSET),
    ):
        rows = partial(family, level=level, imm=signed("10:6 47:36"))
        yield from rows(mnemonic, long(match), address + "{level}", "nop")
        yield from rows(with_result, long(match, 1), address + "{level}, ->{dest}", "add")


def is_atomic(word: int) -> bool:
    """Tell whether a word has the opcode of the atomics that release 0.59 encoded anew."""
    return word & 0x7F == _ATOMIC


def atomics() -> Rows:
    """Yield each atomic in every memory order, which changes nothing here: blocks run whole."""
    for order, suffix in _ORDERS.items():
        for scale, letter in _SIZES.items():
            rows = partial(family, syntax=_COMPARE, does="cas", implied={"width": 1 << scale})
            wide = long(scale << 28 | order << 25 | 0x6000 | _ATOMIC)
            yield from rows(f"hl.cas{letter}{suffix}", wide, third=source(6))
            if not order & _FAR:
                yield from rows(f"cas{letter}{suffix}", order << 25 | scale << 12 | 0x1B)
        yield from _updates(order, before(Generation.LATE), code_bit=28, far_bit=27)
        yield from _updates(order, _LATE, code_bit=27, far_bit=31)
    for order in (_RELAXED, _RELEASE):
        for mnemonic, match in _LATE_STORES.items():
            fields = {"width": 1 << "bhwd".index(mnemonic[1])}
            word, does = match | order << 25, "atomic." + mnemonic[3:]
            yield from family(
                mnemonic + _ORDERS[order], word, _COMBINE, does, implied=fields, only=_LATE
            )


def _updates(order: int, only: Collection[Generation], *, code_bit: int, far_bit: int) -> Rows:
    """Yield the atomics whose width or operation is a code in the top bits, in one order."""
    suffix, far = _ORDERS[order], bool(order & _FAR)
    base = far << far_bit | (order & ~_FAR) << 25 | _ATOMIC
    for scale, letter in _SIZES.items():
        match, spelt = scale << code_bit | base, "{}" + letter + suffix
        rows = partial(family, implied={"width": 1 << scale}, spelt=spelt, only=only)
        yield from rows("lr.", match, "[{left}], ->{dest}", "lr")
        conditional = "{right}, [{left}], ->{dest}"
        yield from rows("sc.", match | 0x1000, conditional, "sc", left=source(20), right=source(15))
        yield from rows("swap", match | 0x6000, _EXCHANGE, "atomic.swap")
    for letter, function, size in (("w", 0x2000, 4), ("d", 0x4000, 8)):
        each = partial(family, _OPERATIONS, step=1 << code_bit, implied={"width": size}, only=only)
        match, name = base | function, letter + ".{}" + suffix
        yield from each(match, _EXCHANGE, "atomic.{}", spelt="l" + name)
        if not order & _ACQUIRE and not (far and only is _LATE):
            yield from each(match | 0x1000, _COMBINE, "atomic.{}", spelt="s" + name)


def copies() -> Rows:
    """Yield `dma`, and the words that release 0.59 reserves beside it and beside MCOPY."""
    yield from family("dma", 0x700B, "[{left}], {right}")
    reserved = partial(family, does="reserved", only=_LATE)
    yield from reserved("dma.free.s dma.free.l", 0x0400700B, "[{left}]", step=1 << 25)
    syntax = "[{left}, {right}, {third}], ->{dest}"
    yield from reserved("MCOPY.DS MCOPY.DL", 0x02001031, syntax, step=1 << 26)
