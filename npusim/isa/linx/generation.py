"""The generations of the Linx encoding. They differ in the block commands, mostly in B.IOT."""

from enum import StrEnum


class Generation(StrEnum):
    """What the compiler emitted in June and in August 2026, and release 0.58.3 of pto-spec."""

    JUNE = "2026-06"
    AUGUST = "2026-08"
    V0_58_3 = "0.58.3"
