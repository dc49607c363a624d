"""The sets of element types that `ptoas` accepts for many tile ops. It ignores integers' signs."""

from npusim.isa.pto.ir.facts import by_target

FLOATS = "f16 f32"
BYTES = "i8 u8"
HALVES = "i16 u16"
WORDS = "i32 u32"
INTEGERS = f"{BYTES} {HALVES} {WORDS}"
NUMBERS = f"{HALVES} {WORDS} {FLOATS}"
"""What the vector unit of every target can add."""
EVERY_NUMBER = f"{BYTES} {NUMBERS} bf16"

NUMBERS_AND_A5_BYTES = by_target(a3=NUMBERS, a5=f"{BYTES} {NUMBERS}")
NUMBERS_AND_A5_ALL = by_target(a3=NUMBERS, a5=EVERY_NUMBER)
FLOATS_AND_A5_INTEGERS = by_target(a3=FLOATS, a5=f"{BYTES} {NUMBERS}")
