"""How fast Linx scalar code runs in functional mode, beside the same loop in plain Python."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import exit_code, seconds

import npusim
from npusim.isa.linx.assembler import assemble

COUNT = 200_000
TARGET = 3e6
"""Instructions a second."""

LOOP = """
    C.BSTART.STD COND, loop
    lwu        [a0, a2<<2], ->t
    mul        a3, a4, ->t
    xor        t#1, t#2, ->a3
    srli       a3, 29, ->t
    add        a3, t#1, ->a3
    addi       a2, 1, ->a2
    setc.ltu   a2, a1
"""
KERNEL = f"""
loop: {LOOP}
    C.BSTART.STD RET
    swi        a3, [a0, 0]
    c.setc.tgt ra
"""
PRIME, MASK = 0x100000001B3, (1 << 64) - 1


def plain(words: list[int]) -> int:
    """The hash that the kernel computes."""
    state = 0
    for word in words:
        state = state * PRIME & MASK ^ word
        state = state + (state >> 29) & MASK
    return state & 0xFFFF_FFFF


def main() -> int:
    """Print both speeds, and fail if the target is missed or the two disagree."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "hash.elf")
        path.write_bytes(assemble(KERNEL))
        kernel = npusim.load(path)
    data = np.random.default_rng(0).integers(1 << 32, size=COUNT, dtype=np.uint32)
    words = data.tolist()

    def simulated() -> int:
        buffer = data.copy()
        kernel.run(buffer, COUNT, 0, 0, PRIME, entry="loop")
        return int(buffer[0])

    if simulated() != plain(words):
        sys.exit("the kernel and the Python loop disagree")
    ours, baseline = seconds(simulated), seconds(lambda: plain(words))
    rate = COUNT * len(LOOP.strip().splitlines()) / ours
    print(f"npusim       {ours * 1e3:6.0f} ms  {rate / 1e6:.1f} million instructions/s")
    print(f"plain Python {baseline * 1e3:6.0f} ms  {ours / baseline:.1f} times as fast")
    return exit_code(within_limits=rate >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
