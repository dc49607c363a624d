"""Builds kernels of the early and late generations, block by block.

Each kernel is also disassembled and assembled again before it runs, so every word that a test
uses is known to survive that.
"""

import tempfile
from pathlib import Path

import numpy as np

import npusim
from npusim.isa.linx.assembler import assemble
from npusim.isa.linx.disassembler import disassemble
from npusim.isa.linx.files.elf import read_elf
from tests.linx.blocks.kernels import DTYPES, RETURN, bind, dims

EARLY, LATE = "0.58.5", "0.59"
PE_NUMBER = "s8"
"""This register holds the PE's number."""


class Kernel:
    """Arrays and numbers become arguments, which each block loads into registers as it needs."""

    def __init__(self, generation=LATE):
        self.generation, self.arrays = generation, []
        self.lines = ["kernel:", "C.BSTART.STD", f"ssrget 2050, ->{PE_NUMBER}"]

    def add(self, *lines):
        self.lines += lines
        return self

    def set(self, register, value, per_pe=0):
        """Put a number or an array's address into a register, plus so much for each PE."""
        self.add("C.BSTART.STD")
        if isinstance(value, np.ndarray):
            if not any(value is each for each in self.arrays):
                self.arrays.append(value)
            index = next(n for n, each in enumerate(self.arrays) if each is value)
            self.add(f"addi a{index}, 0, ->{register}")
        else:
            high, low = divmod(int(value) % (1 << 64), 1 << 32)
            self.add(f"hl.liu {high}, ->t", "slli t#1, 32, ->t", f"hl.liu {low}, ->t")
            self.add(f"or t#1, t#2, ->{register}")
        return self.add(f"hl.liu {per_pe}, ->t", f"madd {PE_NUMBER}, t#1, {register}, ->{register}")

    def block(self, start, shape, sources=(), results=(), *, datr="", scalars=(), **more):
        """Add a tile block. `shape` is rows and columns, or the lb values if it is a list."""
        registers = [f"s{n}" for n in range(len(scalars))]
        for register, value in zip(registers, scalars, strict=True):
            self.set(register, *(value if isinstance(value, tuple) else [value]))
        self.add(f"BSTART.{start}", f"B.DATR {datr}" if datr else "", more.get("before", ""))
        self.add(dims(*(shape if isinstance(shape, list) else shape[::-1])))
        self.add(bind(sources, results, mask=more.get("pes", "1111")), more.get("after", ""))
        records = more.get("records") or [registers[n : n + 3] for n in range(0, len(registers), 3)]
        records = records or ([[]] if "out" in more else [])
        for number, record in enumerate(records, 1):
            flag = ", ExecMaskPresent" if more.get("masked") and number == len(records) else ""
            out = more.get("out", "") if number == 1 else ""
            self.add(f"B.IOR [{','.join(record)}],[{out}]{flag}")
        return self

    def load(self, array, result="t<8KB>", layout="ND2M32", dtype=None, packed=1, **more):
        """Load a whole array, or `rows` of it for each PE, into a local or a shared tile."""
        return self._transfer("TLOAD", array, [], [result], layout, dtype, packed, **more)

    def store(self, array, source="t#1", layout="M322ND", dtype=None, packed=1, **more):
        return self._transfer("TSTORE", array, [source], [], layout, dtype, packed, **more)

    def _transfer(self, function, array, sources, results, layout, dtype, packed, **more):
        rows = more.pop("rows", None)
        shape, stride = (rows or len(array), array.shape[1] * packed), array.strides[0]
        (name,) = sources or results
        if name.startswith("S"):
            mask = f"mask={more.pop('pes', '0001')}"
            binding = f"B.IOS {name}, {mask}" if sources else f"B.IOS {mask}, ->{name}"
            more["after"], sources, results = f"{binding}\n{more.get('after', '')}", [], []
            layout = "NORM"
        scalars = [(array, (rows or 0) * stride), stride, *more.pop("mask_words", ())]
        start = f"TLSU {function}, {dtype or DTYPES[array.dtype.name]}"
        datr = more.pop("datr", f"{layout}, Null")
        return self.block(start, shape, sources, results, datr=datr, scalars=scalars, **more)

    def save(self, register, array):
        """Store a register as the first eight bytes of an array."""
        return self.set("x0", array).add(f"sdi {register}, [x0, 0]")

    def open(self, *, stamped=True, **options):
        """Load the kernel from an ELF that states its generation, or from a bare listing."""
        text = "\n".join([*self.lines, RETURN])
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "kernel"
            path.write_bytes(assemble(text, self.generation))
            listing = list(disassemble(npusim.load(path).program.code))
            again = [line[29:].partition(" <")[0] for line in listing if line.startswith(" ")]
            if not any(".word" in line for line in self.lines):
                assert _code("\n".join(again), self.generation) == _code(text, self.generation)
            if not stamped:
                path.write_text("\n".join(listing))
            return npusim.load(path, **options)

    def run(self, *, pes=None, stamped=True, encoding=None, **options):
        kernel = self.open(stamped=stamped, encoding=encoding, settings=pes and {"pes": pes})
        return kernel.run(*self.arrays, entry="kernel", **options)


def compute(start, inputs, like, *, layout="M32", controls="", shape=None, **more):
    """Load some arrays as cells, run one block on them, and give its result in `like`'s shape."""
    kernel, result = Kernel(), np.zeros_like(like)
    for array in inputs:
        kernel.load(array, layout=f"ND2{layout}")
    sources = [f"t#{len(inputs) - n}" for n in range(len(inputs))]
    datr = more.pop("datr", f"CUBE_{layout}{controls or ', Null'}")
    kernel.block(start, shape or like.shape, sources, ["u<8KB>"], datr=datr, **more)
    assert not kernel.store(result, "u#1", f"{layout}2ND").run().findings
    return result


def masking(layout="CUBE_M32", dtype="DTYPE_NONE", compare="EQ", invert=0, zero=0, sat="nosat"):
    """Spell the operands of a B.DATR with the controls of an execution mask."""
    return f"{layout}, {dtype}, Zero, byte0, {compare}, RNONE, {sat}, {invert}, {zero}"


def words(flags, rows=32, count=1):
    """Put flags into registers one bit at a time, column by column."""
    number = sum(int(flag) << (c * rows + r) for (r, c), flag in np.ndenumerate(flags))
    return [number >> (64 * n) & ((1 << 64) - 1) for n in range(count)]


def flags(shape, seed=0):
    return np.random.default_rng(seed).random(shape) < 0.5


def messages(result):
    return [finding.message for finding in result.findings if finding.kind != "no-data"]


def _code(text, generation):
    return read_elf(assemble(text, generation), "kernel").code
