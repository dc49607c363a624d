"""Four-PE flash attention on the late Linx machine, against gfsim's totals.

The totals are from the October 2026 logs under eval/perf_data in PTO-ISA/SuperNPUBench (d43ecfa),
for 128 queries and 8,192 keys. The kernel is written here from their shapes and tilings. It has the
same large blocks, but keeps the first round's row maxima, and so needs no rescaling.
"""

import sys
import tempfile
from pathlib import Path

import npusim

TARGET = 0.15
KEYS, ROWS = 8192, 32
ELEMENT_BYTES = {"BF16": 2, "E4M3": 1}
GFSIM_CYCLES = {  # type, head size, keys in a round
    ("BF16", 64, 128): 35280,
    ("BF16", 128, 128): 68326,
    ("BF16", 256, 64): 134750,
    ("E4M3", 64, 128): 23043,
    ("E4M3", 128, 128): 35290,
    ("E4M3", 256, 128): 68995,
}
M32 = "B.DATR CUBE_M32, Null"
START = """
    .generation 0.59
    .text
_start:
    C.BSTART.STD
    hl.liu q, ->a1
    hl.liu k, ->a2
    hl.liu v, ->a3
    addi zero, {row_bytes}, ->a4
    hl.liu {round_bytes}, ->a5
    hl.liu 0x3e000000, ->a6
"""
OUTPUT = """
    C.BSTART.STD
    ssrget 2050, ->t
    hl.liu {share}, ->t
    mul t#1, t#2, ->t
    hl.liu out, ->t
    add t#1, t#2, ->a1
    addi zero, {row_bytes}, ->a4
"""
END = """
    C.BSTART.STD
    c.movi 0, ->a0
    addi zero, 94, ->x1
    acrc 1
    C.BSTOP
    .bss
    .balign 256
q:  .zero {queries}
k:  .zero {keys}
v:  .zero {keys}
out: .zero {out}
"""


def sized(size: int) -> str:
    """Write a tile's size."""
    return f"<{size // 1024}KB>" if size >= 1024 else f"<{size}B>"


def block(header: str, dims: tuple[int, ...], *lines: str) -> str:
    """Write a tile block."""
    bounds = [f"B.DIM zero, {size}, ->lb{index}" for index, size in enumerate(dims)]
    return "\n".join([f"BSTART.{header}", *bounds, *lines, ""])


def vector(op: str, columns: int, sources: str, hand: str, *more: str) -> str:
    """Write an FP32 vector block on a PE's rows."""
    tiles = f"B.IOT {sources}mask=1111, last, ->{hand}{sized(ROWS * columns * 4)}"
    return block(f"TEPL {op}, FP32", (columns, ROWS), M32, tiles, *more)


def attention(dtype: str, head: int, step: int) -> str:
    """Write the kernel. Hand M holds the output, N the row sums and U the row maxima."""
    size = ELEMENT_BYTES[dtype]

    def load(base: str, rows: int, name: int) -> str:
        target = f"B.IOS mask=0001, ->S{name}{sized(rows * head * size)}"
        return block(f"TLSU TLOAD, {dtype}", (head, rows, head), target, f"B.IOR [{base},a4],[]")

    def product(op: str, n: int, k: int, flags: str, *operands: str) -> str:
        attributes = f"B.DATR {dtype}, byte0, Zero", f"B.FPATR 0, 0, 0, {flags}"
        return block(f"CUBE {op}, {dtype}", (4 * ROWS, n, k), *attributes, *operands)

    text = START.format(row_bytes=head * size, round_bytes=step * head * size)
    text += load("a1", 4 * ROWS, 0) + vector("TEXPANDS", 1, "", "n", "B.IOR [zero],[]")
    scores, out = f"->t{sized(ROWS * step * 4)}", f"->m{sized(ROWS * head * 4)}"
    shared = "B.IOS S0, mask=1111", "B.IOS S1, mask=1111"
    for first in (start == 0 for start in range(0, KEYS, step)):
        text += load("a2", step, 1)
        if first:
            results = f"B.IOT mask=1111, {scores}", "B.IOT mask=1111, last, ->u<128B>"
            text += product("TMATMUL", step, head, "1, 0, 0, 0, 0, 0, 0", *shared, *results)
            text += vector("TMULS", 1, "u#1, ", "u", "B.IOR [a6],[]")
        else:
            result = f"B.IOT mask=1111, last, {scores}"
            text += product("TMATMUL", step, head, "0, 0, 0, 0, 0, 0, 0", *shared, result)
        text += vector("TMULS", step, "t#1, ", "t", "B.IOR [a6],[]")
        text += vector("TROWEXPANDEXPDIF", step, "t#1, u#1, ", "t")
        text += vector("TROWSUM", step, "t#1, ", "t")
        text += vector("TADD", 1, "n#1, t#1, ", "n", "B.SUBVIEW 1, zero, 0, 1")
        narrow = f"B.IOT t#2, mask=1111, last, ->t{sized(ROWS * step * size)}"
        text += load("a3", step, 1)
        text += block("TEPL TCVT, FP32", (step, ROWS), f"B.DATR {dtype}, byte0, Null", narrow)
        op, sources = ("TMATMUL", "t#1") if first else ("TMATMUL.ACC", "m#1, t#1")
        tiles = f"B.IOT {sources}, mask=1111, last, {out}"
        text += product(op, head, step, "0, 0, 0, 0, 0, 1, 0", shared[1], tiles)
        text += "C.BSTART.STD\nadd a2, a5, ->a2\nadd a3, a5, ->a3\n"
    text += vector("TROWEXPANDDIV", head, "m#1, n#1, ", "t")
    text += OUTPUT.format(share=ROWS * head * 4, row_bytes=head * 4)
    store = "B.DATR M322ND, Null", "B.IOT t#1, mask=1111, last", "B.IOR [a1,a4],[]"
    text += block("TLSU TSTORE, FP32", (head, ROWS), *store)
    row = head * size
    return text + END.format(queries=4 * ROWS * row, keys=KEYS * row, out=4 * ROWS * head * 4)


def main() -> int:
    """Print each row's error, and fail if the mean is over the target."""
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "attention.s"
        for (dtype, head, step), reference in GFSIM_CYCLES.items():
            path.write_text(attention(dtype, head, step))
            cycles = npusim.load(path).run(timing=True).cycles
            errors.append(cycles / reference - 1)
            row = f"{dtype} head {head:3}, {step:3} keys a round"
            print(f"{row}: {cycles:7,} against {reference:7,}  {errors[-1]:+.1%}")
    mean = sum(map(abs, errors)) / len(errors)
    print(f"mean error {mean:.1%}")
    return int(mean > TARGET)


if __name__ == "__main__":
    sys.exit(main())
