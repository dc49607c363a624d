"""How much sooner a run ends with fast-forwarding than without, and what the verdict adds."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from gemm import gemm
from measure import QUICK, exit_code, seconds
from scalar import KERNEL, PRIME
from writer import Function, module

import npusim
from npusim.core.result import Result
from npusim.isa.linx.assembler import assemble

SIZE, CORES = 1536 if QUICK else 3072, 24
PIECE, PIECES, VECTOR_CORES = 4096, 8 if QUICK else 256, 48
WORDS = 2000 if QUICK else 200_000
TOLERANCE = 0.005
"""How far a fast-forwarded count of cycles may be from the stepped one."""


def streaming_add() -> str:
    """`z = x + y` in pieces of 8 KiB, with a row of the matrices for each core."""
    k = Function("add", "vector", x="f16", y="f16", z="f16")
    x, y, z = (k.matrix(name, (VECTOR_CORES, PIECES * PIECE)) for name in "xyz")
    a, b, c = (k.tile("vec", (1, PIECE), "f16") for _ in range(3))
    row, primed = k.query("block_idx"), [("V", "MTE2"), ("MTE3", "V")]
    for pipes in primed:
        k.flag("set", *pipes)
    with k.loop(PIECES * PIECE, PIECE) as column:
        k.flag("wait", "V", "MTE2")
        k.op("tload", [k.part(x, (row, column), (1, PIECE))], a)
        k.op("tload", [k.part(y, (row, column), (1, PIECE))], b)
        k.flag("set wait", "MTE2", "V")
        k.flag("wait", "MTE3", "V")
        k.op("tadd", [a, b], c)
        k.flag("set", "V", "MTE2")
        k.flag("set wait", "V", "MTE3")
        k.op("tstore", [c], k.part(z, (row, column), (1, PIECE)))
        k.flag("set", "MTE3", "V")
    for pipes in primed:
        k.flag("wait", *pipes)
    return module("a3", k)


def cases(folder: Path) -> Iterator[tuple[str, Callable[..., Result], float]]:
    """Each case's name, its run, and the least gain that it must show."""

    def load(name: str, data: bytes) -> npusim.Kernel:
        (folder / name).write_bytes(data)
        return npusim.load(folder / name)

    text = gemm(SIZE, (4, 6))
    matrices = [np.zeros(SIZE * SIZE * each, np.uint8) for each in (4, 2, 2)]
    options = {"blocks": CORES, "values": False}
    yield "GEMM", partial(load("gemm.pto", text.encode()).run, *matrices, **options), 2
    bare = "\n".join(line for line in text.splitlines() if "_flag" not in line)
    yield "ideal sync", partial(load("bare.pto", bare.encode()).run, *matrices, **options), 1.2
    rows = [np.zeros(VECTOR_CORES * PIECES * PIECE, np.float16) for _ in range(3)]
    add = load("add.pto", streaming_add().encode())
    yield "streaming add", partial(add.run, *rows, blocks=VECTOR_CORES, values=False), 1.4
    loop, words = load("hash.elf", assemble(KERNEL)), np.arange(WORDS, dtype=np.uint32)
    yield "Linx loop", partial(loop.run, words, WORDS, 0, 0, PRIME, entry="loop", timing=True), 3


def main() -> int:
    """Print each gain, and fail if one is too small or the cycles differ."""
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for name, run, target in cases(Path(folder)):
            error = run().cycles / run(fast_forward=False).cycles - 1
            if abs(error) > TOLERANCE:
                sys.exit(f"{name}: the fast-forwarded cycles are {error:+.2%} off")
            stepped, fast, explained = (
                seconds(partial(run, **options), runs=3)
                for options in ({"fast_forward": False}, {}, {"explain": True})
            )
            missed |= stepped < target * fast
            gain = f"{stepped:5.2f} / {fast:4.2f} s = {stepped / fast:4.1f} (at least {target})"
            verdict = f"verdict {explained / fast - 1:+.0%}"
            print(f"{name:14}{gain}, cycles {error:+.3%}, {verdict}", flush=True)
    return exit_code(within_limits=not missed)


if __name__ == "__main__":
    sys.exit(main())
