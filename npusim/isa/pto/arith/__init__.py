"""The `arith`, `math` and `llvm` dialects as functions of arrays, for scalars and for threads."""
