"""The vector instructions behind a tile op's arithmetic, on either generation."""

from npusim.core.work.aicore import REGISTER_BITS, TileWork

_STEPS = {
    "copy": (),
    "neg": ("add",),
    "relu": ("max",),
    "prelu": ("mul", "select"),
    "recip": ("div",),
    "rsqrt": ("sqrt", "div"),
    "log": ("ln",),
    "sum": ("add",),
    "prod": ("mul",),
    "rem": ("div", "cvt", "mul", "sub"),
    "fmod": ("div", "cvt", "mul", "sub"),
    "pow": ("ln", "mul", "exp"),
    "expdif": ("sub", "exp"),
    "addc": ("add", "add"),
    "subc": ("sub", "add"),
    "addrelu": ("add", "max"),
    "muladd": ("mul",),
    "argmax": ("cmp", "select"),
    "argmin": ("cmp", "select"),
    "triangle": ("cmp", "select"),
    "random": ("mul", "xor") * 5,
}


def steps_of(work: TileWork) -> tuple[str, ...]:
    """Instructions, each of which needs the one before it, without their leading `v`."""
    if work.pattern in ("convert", "compare"):
        return ("cvt",) if work.pattern == "convert" else ("cmp",)
    return _STEPS.get(work.operation, (work.operation,))


def lanes_of(work: TileWork) -> int:
    """Elements to a register, on the wider side of a conversion."""
    return REGISTER_BITS // max(work.bits, work.result_bits)
