"""The vector unit's special registers, which scopes and tile ops share."""

from dataclasses import dataclass

from npusim.isa.pto.hardware.state import AICore


@dataclass
class SpecialRegisters:
    """What one core's vector unit keeps from scope to scope."""

    core: AICore
    address: int = 0
    """AR: how many bytes a stream of `vstur` has stored."""
    squeezed: int = 0
    """SQZN: how many bytes the last `vsqz` kept."""
    merged: tuple[int, ...] = (0, 0, 0, 0)
    """VMS4_SR: how many records the last merge took from each list."""
    steps: int = 0
