"""One streaming kernel, with a switch for each thing that can slow it down."""

from dataclasses import dataclass, replace

import numpy as np

import npusim
from npusim.machines import load_machine
from tests.linx.programs import EXIT, build
from tests.support import Builder

WARM = {"l2.warm_size": 1 << 27}
COLD = {"l2.warm_size": 1, "gm.first_touch_cycles": 0}
TWO_CLUSTERS = {"cores": 2}


@dataclass(frozen=True)
class Stream:
    """`z = x + y`, strip by strip. The blocks take turns at the strips.

    As it stands it has none of the causes: it fills `TWO_CLUSTERS`, double-buffers and uses flags.
    """

    target: str = "a3"
    blocks: int = 4
    strips: int = 64
    rows: int = 16
    cols: int = 128
    pitch: int = 0
    """Elements from one row in GM to the next, if that is more than `cols`."""
    dtype: str = "float32"
    adds: int = 24
    """How many times the add is done, into `%w` and `%z` in turn."""
    slots: int = 2
    gap: int = 256
    """The bytes left after x in UB."""
    barrier: str = ""
    """`needless` for one between two ops that share no result, or `all` in place of the flags."""

    def but(self, **changes):
        return replace(self, **changes)

    @property
    def arrays(self):
        shape = self.strips * self.rows, self.pitch or self.cols
        return [np.zeros(shape, self.dtype) for _ in "xyz"]

    @property
    def text(self):
        k = Builder(self.target, "pto.entry, pto.kernel_kind = #pto.kernel_kind<vector>")
        c = k.const
        for name, array in zip("xyz", self.arrays, strict=True):
            k.pointer(f"{name}_gm", array)
        k.line("%block_i64 = pto.get_block_idx\n%blocks_i64 = pto.get_block_num")
        k.line("%block = arith.index_cast %block_i64 : i64 to index")
        k.line("%blocks = arith.index_cast %blocks_i64 : i64 to index")
        free = [(*pipes, n) for pipes in (("V", "MTE2"), ("MTE3", "V")) for n in range(self.slots)]
        for source, target, slot in free:
            self._flag(k, "set", source, target, c(slot))
        k.line(f"scf.for %strip = %block to {c(self.strips)} step %blocks {{")
        self._strip(k)
        k.line("}")
        for source, target, slot in free:
            self._flag(k, "wait", source, target, c(slot))
        return k.text

    def _strip(self, k):
        c, element = k.const, {"float32": "f32", "float16": "f16"}[self.dtype]
        size = -(-self.rows * self.cols * np.dtype(self.dtype).itemsize // 512) * 512
        k.line("%turn = arith.divsi %strip, %blocks : index")
        k.line(f"%slot = arith.remsi %turn, {c(self.slots)} : index")
        k.line(f"%base = arith.muli %slot, {c(4 * size + 512)} : index")
        k.line(f"%row = arith.muli %strip, {c(self.rows)} : index")
        places = {"x": 0, "y": size + self.gap, "z": 2 * size + 512, "w": 3 * size + 512}
        for name, offset in places.items():
            k.types[name] = f"!pto.tile_buf<vec, {self.rows}x{self.cols}x{element}>"
            k.line(f"%{name}_at = arith.addi %base, {c(offset)} : index")
            k.line(f"%{name}_i64 = arith.index_cast %{name}_at : index to i64")
            k.line(f"%{name} = pto.alloc_tile addr = %{name}_i64 : {{{name}}}")
        whole, height = f"!pto.tensor_view<?x?x{element}>", len(self.arrays[0])
        for name in "xyz":
            part = f"!pto.partition_tensor_view<{self.rows}x{self.cols}x{element}>"
            k.types[f"{name}_part"] = part
            k.line(
                f"%{name}_all = pto.make_tensor_view %{name}_gm, shape = [{c(height)}, {c(self.cols)}], "
                f"strides = [{c(self.pitch or self.cols)}, {c(1)}] : {whole}"
            )
            k.line(
                f"%{name}_part = pto.partition_view %{name}_all, offsets = [%row, {c(0)}], "
                f"sizes = [{c(self.rows)}, {c(self.cols)}] : {whole} -> {part}"
            )
        self._flag(k, "wait", "V", "MTE2")
        k.op("tload", ["x_part"], ["x"])
        k.op("tload", ["y_part"], ["y"])
        self._hand_over(k, "MTE2", "V")
        self._flag(k, "wait", "MTE3", "V")
        for _ in range(self.adds // 2):
            k.op("tadd", ["x", "y"], ["w"])
            if self.barrier == "needless":
                k.line("pto.barrier <PIPE_V>  // needless")
            k.op("tadd", ["x", "y"], ["z"])
            k.line("pto.barrier <PIPE_V>")
        self._flag(k, "set", "V", "MTE2")
        self._hand_over(k, "V", "MTE3")
        k.op("tstore", ["z"], ["z_part"])
        self._flag(k, "set", "MTE3", "V")
        if self.barrier == "all":
            k.line("pto.barrier <PIPE_ALL>")

    def _flag(self, k, verb, source, target, slot="%slot"):
        if self.barrier != "all":
            k.line(f"pto.{verb}_flag_dyn[<PIPE_{source}>, <PIPE_{target}>, {slot}]")

    def _hand_over(self, k, source, target):
        for verb in ("set", "wait"):
            self._flag(k, verb, source, target)
        if self.barrier == "all":
            k.line("pto.barrier <PIPE_ALL>")

    def run(self, settings=None, **options):
        kernel = npusim.loads(self.text, settings=settings)
        mode = {"values": False, "sync": "explicit", "explain": True, **options}
        return kernel.run(*self.arrays, blocks=self.blocks, **mode)


def linx_copy(target, *, pitch, advance, cols=64, body="", trips=64):
    """Each PE loads tiles of 16 rows from a part of its own, and runs `body` on each."""
    is_late = "0.59" in target
    text = f"""
    .generation {"0.59" if is_late else "2026-08"}
    .text
_start:
    C.BSTART.STD | ssrget 2050, ->a3 | hl.liu {trips * advance}, ->t | hl.liu x, ->t
    madd a3, t#2, t#1, ->a1 | addi zero, {pitch if is_late else pitch // 4}, ->a2
    addi zero, {trips}, ->a4 | hl.liu {advance}, ->a5
again:
    BSTART.TLSU TLOAD, FP32 | C.B.DIMI {cols}, ->lb0 | C.B.DIMI 16, ->lb1 | C.B.DIMI {cols}, ->lb2
    B.IOT mask=1111, last, ->t<8KB> | B.IOR [a1,a2],[]
    {body}
    C.BSTART.STD COND, again | add a1, a5, ->a1 | subi a4, 1, ->a4 | setc.ne a4, zero
    C.BSTART.STD | c.movi 0, ->a0
    {EXIT}
    .bss
    .balign 256
x:  .zero {4 * trips * advance + 16 * pitch}
"""
    return build(text, load_machine(target))


def kinds(result):
    return [cause.kind for cause in result.profile.causes]


def cause_of(result, kind):
    (cause,) = [each for each in result.profile.causes if each.kind == kind]
    return cause
