"""A5 vector functions: a formula over registers of 64 floats, in one or more loops."""

from collections.abc import Callable

from writer import Function, Value, module

LANES = 64
REGISTER, MASK, POINTER = "!pto.vreg<64xf32>", "!pto.mask<b32>", "!pto.ptr<f32, ub>"
BUFFER_BYTES = 32768


class Lanes:
    """A register. Arithmetic on it writes instructions, in the order that Python evaluates."""

    def __init__(self, kernel: Function, value: Value) -> None:
        self.kernel = kernel
        self.value = value

    def apply(self, name: str, other: "Lanes | float | None" = None) -> "Lanes":
        """An instruction on this register, and perhaps on another or on a number."""
        operands = [self.value]
        if isinstance(other, Lanes):
            operands.append(other.value)
        elif other is not None:
            name += "s"
            operands.append(self.kernel.constant(other, "f32"))
        names, types = (", ".join(part) for part in zip(*operands, ("%all", MASK), strict=True))
        text = f"pto.v{name} {names} : {types} -> {REGISTER}"
        return Lanes(self.kernel, self.kernel.value(text, REGISTER))

    def __add__(self, other: "Lanes | float") -> "Lanes":
        return self.apply("add", other)

    def __mul__(self, other: "Lanes | float") -> "Lanes":
        return self.apply("mul", other)

    def __truediv__(self, other: "Lanes") -> "Lanes":
        return self.apply("div", other)


Load = Callable[[], Lanes]
Formula = Callable[[Load], Lanes]
C = 0.5
"""Stands for every coefficient, as their values do not affect time."""


def _gate(x: Lanes) -> Lanes:
    divisor = (x * C).apply("exp") + C
    return x * ((x * C + C) / divisor)


def silu(load: Load) -> Lanes:
    """x times its sigmoid."""
    return _gate(load())


def swiglu(load: Load) -> Lanes:
    """The same, times a second input."""
    x, y = load(), load()
    return _gate(x) * y


def gelu(load: Load) -> Lanes:
    """GELU from two exponentials."""
    x = load()
    size = x.apply("abs")
    scaled, product = size * C, x * (x * C).apply("exp")
    return x.apply("sub", size) * product / (scaled.apply("exp") + C)


def gelu_poly(load: Load) -> Lanes:
    """GELU from a rational approximation of erf."""
    x = load()
    half, clipped = x * C, (x * C).apply("min", C).apply("max", C)
    square = clipped * clipped

    def horner(total: Lanes) -> Lanes:
        for _ in range(4):
            total = total * square + C
        return total

    return (horner(square * C + C) * clipped / horner(square + C) + C) * half


def chain(length: int) -> Formula:
    """Additions, each of which needs the last."""
    return lambda load: sum([C] * length, load())


def vector_function(formula: Formula, iterations: int, loops: int = 1) -> str:
    """Each loop reads what the one before it stored."""
    kernel = Function("op", "vector")
    starts = [kernel.constant(index * BUFFER_BYTES, "i64") for index in range(3)]
    buffers = [kernel.value(f"pto.castptr {at.name} : i64 -> {POINTER}", POINTER) for at in starts]
    kernel.line("pto.vecscope {")
    kernel.line(f'%all = pto.pset_b32 "PAT_ALL" : {MASK}')
    for number in range(loops):
        if number:
            kernel.line('pto.mem_bar "VST_VLD"')
        with kernel.loop(iterations * LANES, LANES) as at:
            _iteration(kernel, formula, at, [buffers[number % 2], buffers[2], buffers[~number % 2]])
    kernel.line("}")
    return module("a5", kernel)


def _iteration(kernel: Function, formula: Formula, at: Value, buffers: list[Value]) -> None:
    """Loads come from the first buffers, and the result goes to the last."""

    def load() -> Lanes:
        text = f"pto.vlds {buffers.pop(0).name}[{at.name}] : {POINTER} -> {REGISTER}"
        return Lanes(kernel, kernel.value(text, REGISTER))

    result, types = formula(load).value, f"{REGISTER}, {POINTER}, {MASK}"
    kernel.line(f"pto.vsts {result.name}, {buffers[-1].name}[{at.name}], %all : {types}")
