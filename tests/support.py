"""Builds small `.pto` kernels for tests."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

import npusim

EXAMPLES = Path(__file__).parent.parent / "examples"
MODES = {"functional": {}, "timing": {"timing": True}}
both_modes = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)

ELEMENTS = {
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8E4M3FN",
    "float8_e5m2": "f8E5M2",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
}


def load_text(text, target=None, **keywords):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernel.pto"
        path.write_text(text, encoding="utf-8")
        return npusim.load(path, target, **keywords)


def line_of(text, fragment):
    """The number of the first line that holds a fragment."""
    return next(number for number, line in enumerate(text.splitlines(), 1) if fragment in line)


class Builder:
    """Writes a kernel a line at a time. `{name}` in a line stands for the type of `%name`."""

    def __init__(self, target="a5", attributes="pto.entry"):
        self.target = target
        self.attributes = attributes
        self.types = {}
        self.arrays = {}
        self.constants = {}
        self.lines = []
        self.next_address = {}

    def const(self, value, type="index"):
        return self.constants.setdefault((repr(value), type), f"%c{len(self.constants)}")

    def line(self, text):
        for name, type in self.types.items():
            text = text.replace(f"{{{name}}}", type)
        self.lines.append(text)

    def pointer(self, name, array):
        """A GM argument, `%name`."""
        self.arrays[name] = array
        self.types[name] = f"!pto.ptr<{ELEMENTS[array.dtype.name]}, gm>"

    def view(self, name, array):
        """A GM argument, and `%name` as a partition that covers its two dimensions."""
        self.pointer(f"{name}_gm", array)
        element, (rows, cols) = ELEMENTS[array.dtype.name], array.shape
        shape = f"[{self.const(rows)}, {self.const(cols)}]"
        whole = f"!pto.tensor_view<?x?x{element}>"
        self.types[name] = f"!pto.partition_tensor_view<{rows}x{cols}x{element}>"
        strides = f"[{self.const(cols)}, {self.const(1)}]"
        origin = f"[{self.const(0)}, {self.const(0)}]"
        self.line(
            f"%{name}_all = pto.make_tensor_view %{name}_gm, shape = {shape}, strides = {strides} : {whole}"
        )
        self.line(
            f"%{name} = pto.partition_view %{name}_all, offsets = {origin}, sizes = {shape} : {whole} -> {{{name}}}"
        )

    def tile(self, name, shape, dtype, space="vec", extra="", address=None):
        """A tile `%name`, after the last one unless it is given an address."""
        dtype = np.dtype(dtype)
        if address is None:
            address = self.next_address.get(space, 0)
            self.next_address[space] = (
                address + -(-shape[0] * shape[1] * dtype.itemsize // 1024) * 1024
            )
        fields = [space, f"{shape[0]}x{shape[1]}x{ELEMENTS[dtype.name]}", *filter(None, [extra])]
        self.types[name] = f"!pto.tile_buf<{', '.join(fields)}>"
        self.line(f"%{name} = pto.alloc_tile addr = {self.const(address, 'i64')} : {{{name}}}")

    def op(self, name, ins, outs, attributes=""):
        """A tile op on values named without their `%`."""

        def clause(names):
            return (
                f"{', '.join(f'%{n}' for n in names)} : {', '.join(self.types[n] for n in names)}"
            )

        self.line(f"pto.{name} ins({clause(ins)}) outs({clause(outs)}) {attributes}")

    def scalar(self, name, value, type):
        self.types[name] = type
        self.line(f"%{name} = arith.constant {value} : {type}")

    def load(self, name, array, shape=None, space="vec", extra=""):
        """A tile `%name` that holds an array."""
        self.view(f"{name}_in", array)
        self.tile(name, shape or array.shape, array.dtype, space, extra)
        self.op("tload", [f"{name}_in"], [name])

    def store(self, name, shape, dtype):
        """The array that the tile `%name` is stored to."""
        array = np.zeros(shape, dtype)
        self.view(f"{name}_out", array)
        self.op("tstore", [name], [f"{name}_out"])
        return array

    def flag(self, source, target, event=0):
        for verb in ("set", "wait"):
            self.line(f"pto.{verb}_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{event}>]")

    @property
    def text(self):
        parameters = ", ".join(f"%{name}: {self.types[name]}" for name in self.arrays)
        constants = [
            f"{name} = arith.constant {value} : {type}"
            for (value, type), name in self.constants.items()
        ]
        head = f'module attributes {{pto.target_arch = "{self.target}"}} {{'
        function = f"func.func @kernel({parameters}) attributes {{{self.attributes}}} {{"
        return "\n".join([head, function, *constants, *self.lines, "return", "}", "}"])

    def run(self, settings=None, **options):
        return load_text(self.text, settings=settings).run(*self.arrays.values(), **options)


def add_kernel(rows=8, cols=64, *, flags=True, repeats=1):
    """`z = x + y` on an A3 vector core, as the text of a kernel with three f32 buffers."""
    k = Builder("a3")
    data = np.zeros((rows, cols), np.float32)
    for name in "xy":
        k.load(name, data)
    k.tile("z", data.shape, np.float32)
    if flags:
        k.flag("MTE2", "V")
    k.line(f"scf.for %i = {k.const(0)} to {k.const(repeats)} step {k.const(1)} {{")
    k.op("tadd", ["x", "y"], ["z"])
    k.line("pto.barrier <PIPE_V>")
    k.line("}")
    k.flag("V", "MTE3")
    k.store("z", data.shape, np.float32)
    return k.text.replace("_in_gm", "_gm").replace("_out_gm", "_gm")
