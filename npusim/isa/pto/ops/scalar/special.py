"""Bits of control words, and assertions."""

from npusim.base.errors import KernelError
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable()
_WORD_BITS = 64


@ops.value("pto.sbitset0", "pto.sbitset1")
def set_bit(node: Node) -> Step:
    def step(core: AICore, word: int, position: int) -> int:
        position = int(position) % _WORD_BITS
        bit = -(1 << position) if position == _WORD_BITS - 1 else 1 << position
        return word | bit if node.name == "pto.sbitset1" else word & ~bit

    return step


@ops.value("cf.assert", "pto.assert")
def assert_(node: Node) -> Step:
    """End the run with a fault unless a condition holds."""
    written = node.attribute("message", "".join(map(str, node.literals)))
    message = node.attribute("msg", written)

    def step(core: AICore, condition: int) -> None:
        if not condition:
            raise KernelError(f"an assertion failed on {core.name}: {message}", kind="trap")

    return step
