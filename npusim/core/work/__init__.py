"""How much an op has to do. Front ends state it and `pipes` prices it, once for each value.

`aicore` has the work of a `.pto` op, `vector` that of a vector scope and `linx` that of a block.
The AICore's types can also be imported from here.
"""

from npusim.core.work.aicore import (
    BLOCK_BYTES,
    REGISTER_BITS,
    VECTOR_BYTES,
    Duration,
    Matmul,
    ThreadWork,
    TileWork,
    Transfer,
    Work,
)

__all__ = [
    "BLOCK_BYTES",
    "REGISTER_BITS",
    "VECTOR_BYTES",
    "Duration",
    "Matmul",
    "ThreadWork",
    "TileWork",
    "Transfer",
    "Work",
]
