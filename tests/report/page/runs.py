"""The runs that the tests draw."""

from tests.pto.sync.kernels import Sketch
from tests.support import EXAMPLES

STREAM = Sketch("repeat 400 {\nload a x 0\nadd b a a\nadd b b b\nstore b y 0\n}").text
"""Ops that are far narrower than a pixel."""
WAVES = Sketch("repeat 3 {\nload a x %block\nadd b a a\nstore b y %block\n}").text
LATE_RACE = Sketch("""repeat 6 {
load a x %i  // the load
%guarded = arith.cmpi ne, %i, %c4 : index
scf.if %guarded {
flag MTE2 MTE3
}
store a y %i  // the store
barrier ALL
}""").text
"""Only iteration 4 lacks its flag."""
LATE_FAULT = Sketch("repeat 70 {\nload a x %i  // runs off the end\nbarrier ALL\n}").text
SEVEN = "_start: C.BSTART.STD\n c.movi 7, ->a0\n addi zero, 94, ->x1\n acrc 1\n C.BSTOP\n"
LOST_PE = """.generation late
_start: C.BSTART.STD COND, done
    ssrget 2050, ->s0
    setc.eqi s0, 3
BSTART.SYS FALL
    sync.core
done: C.BSTART.STD
    addi zero, 93, ->x1
    acrc 1
    C.BSTOP
"""
"""The last PE leaves before the barrier."""
KERNELS = {
    "stream.pto": STREAM,
    "waves.pto": WAVES,
    "race.pto": LATE_RACE,
    "fault.pto": LATE_FAULT,
    "seven.s": SEVEN,
    "lost.s": LOST_PE,
}

_BUFFERS = "--arg random:512x32xf32 --arg zeros:512x32xf32 --arg zeros:16xi32"
_RANKS = [
    *("random:4x4096xf32@ranks", "zeros:4x4096xf32@ranks", "zeros:4x16384xf32@ranks"),
    *("zeros:4x4096xf32@window", "zeros:4x1xi32@window", "comm:peers", "sdma:workspace"),
]
COMMANDS = {
    "gemm": "run examples/pto/gemm.pto --blocks 4",
    "stream": f"run stream.pto {_BUFFERS}",
    "waves": f"run waves.pto --blocks 15 --set cores=3 {_BUFFERS}",
    "ranks": f"run examples/pto/sdma_all_reduce.pto --arg {' --arg '.join(_RANKS)}",
    "sdma": "run examples/pto/sdma_copy.pto",
    "linx": "run examples/linx/rmsnorm_static.elf",
    "four-pes": "run examples/linx/matmul_4pe.elf",
    "program": "program examples/pypto/mlp --no-ptoas",
    "race": f"run race.pto --sanitize {_BUFFERS}",
    "hang": "run examples/bugs/hang.pto",
    "linx-hang": "run examples/linx/rmsnorm_dynamic.elf",
    "lost-pe": "run lost.s",
    "fault": f"run fault.pto {_BUFFERS}",
    "first-op-faults": "run waves.pto --arg zeros:4xf32 --arg zeros:4xf32 --arg zeros:4xi32",
    "mismatch": f"run waves.pto {_BUFFERS} --golden y=ones:512x32xf32",
    "seven": "run seven.s",
}


def write_kernels(folder):
    (folder / "examples").symlink_to(EXAMPLES)
    for name, text in KERNELS.items():
        (folder / name).write_text(text)
