"""Kernels of micro-instructions, and the layouts' offset formulas as a reference."""

import re

import numpy as np

from tests.support import ELEMENTS, Builder

NZ = "blayout=col_major, slayout=row_major"
ZN = "blayout=row_major, slayout=col_major"
ZZ = "blayout=row_major, slayout=row_major"
ACC = f"{NZ}, fractal=1024"
FP4 = "!pto.f4E2M1x2"
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def small(shape, dtype, seed=0):
    """Integers that every format holds and every sum keeps exact."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def nz_offset(row, col, row_blocks, size):
    width = 32 // size
    return (col // width * row_blocks + row // 16) * 512 + row % 16 * 32 + col % width * size


def scale_offset(row, group, stride):
    return (row // 16 * stride + group // 2) * 32 + row % 16 * 2 + group % 2


def fragments(scales):
    """The bytes of a matrix of scales, by row and group."""
    image = np.zeros(scales.size, np.uint8)
    image[scale_offset(*np.indices(scales.shape), scales.shape[1] // 2)] = scales
    return image


def pack(codes):
    return (codes[:, 0::2] | codes[:, 1::2] << 4).astype(np.uint8)


def kinds(result):
    return [finding.kind for finding in result.findings if finding.severity != "note"]


class Micro(Builder):
    """`do` writes an op in which `#5` stands for an i64 constant, followed by a full barrier."""

    def __init__(self, target="a5", kind="cube"):
        super().__init__(target, f"pto.kernel, pto.kernel_kind = #pto.kernel_kind<{kind}>")

    def at(self, name, space, element, address=0):
        element = ELEMENTS.get(getattr(element, "__name__", None), element)
        self.types[name] = f"!pto.ptr<{element}, {space}>"
        self.line(f"%{name} = pto.castptr {self.const(address, 'i64')} : i64 -> {{{name}}}")

    def do(self, text, barrier=True):
        names = re.findall(r"%(\w+)|#", text)
        types = ", ".join(self.types.get(name, "i64") for name in names)
        text = re.sub(r"#(-?\d+)", lambda number: self.const(int(number[1]), "i64"), text)
        self.line(f"pto.{text} : {types}" if types else f"pto.{text}")
        if barrier:
            self.line("pto.barrier <PIPE_ALL>")

    def output(self, name, shape, dtype, fill=0):
        self.pointer(name, np.full(shape, fill, dtype))
        return self.arrays[name]

    def to_nz(self, name, array, address, element=None):
        """`%name` in L1 holds a matrix in the NZ layout."""
        rows, cols = array.shape
        self.pointer(f"{name}_gm", array)
        self.at(name, "l1", element or ELEMENTS[array.dtype.name], address)
        self.do(
            f"mte_gm_l1_frac %{name}_gm, %{name}, nd2nz, shape(#{rows}, #{cols}), "
            f"src_layout(#{array.strides[0]}), dst_group(#1, #1, #{self.height(rows)}, #0), "
            "ctrl(#0, #0)"
        )

    def to_l1(self, name, array, address, element=None):
        """`%name` in L1 holds an array's bytes."""
        self.pointer(f"{name}_gm", array)
        self.at(name, "l1", element or ELEMENTS[array.dtype.name], address)
        self.do(f"mte_gm_l1 %{name}_gm, %{name}, #{array.nbytes} nburst(#1, #0, #0)")

    @staticmethod
    def height(rows):
        return rows + -rows % 16

    def operands(self, a, b):
        """`%left`, `%right` and `%acc` are ready for the product of two matrices."""
        (m, k), n, element = a.shape, b.shape[1], ELEMENTS[a.dtype.name]
        self.to_nz("a", a, 0)
        self.to_nz("b", np.ascontiguousarray(b.T), 65536)
        self.at("left", "l0a", element)
        self.at("right", "l0b", element)
        self.at("acc", "l0c", "i32" if a.dtype == np.int8 else "f32")
        self.do(f"mte_l1_l0a %a, %left, #{m}, #{k}, #0, #0")
        self.do(f"mte_l1_l0b %b, %right, #{k}, #{n}, #0, #0")

    def result(self, m, n, dtype=np.float32, clauses="nz2nd", barrier=True):
        """The array that the accumulator is written to."""
        out = self.output("out", (m, n), dtype)
        sizes = f"#{m}, #{n}, #{self.height(m)}, #{n}"
        self.do(f"mte_l0c_gm %acc, %out, {sizes}, #0, #0, {clauses}", barrier)
        return out
