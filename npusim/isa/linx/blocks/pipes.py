"""Which of the vector core's three pipes each TEPL operation runs on.

gfsim's counters place TADD, TSUB, TMUL(S), TROWSUM, TMAX, TCVT, TEXP, TREM and the row expansions
that divide or exponentiate. The others go with their nearest relatives.
"""

from npusim.core.work.linx import VectorPipe

_STEMS: dict[VectorPipe, tuple[str, ...]] = {
    "special": ("EXP", "EXPDIF", "LOG", "DIV", "REM", "SQRT", "RECIP"),
    "multiply": ("ADD", "SUB", "MUL", "FMA", "SUM", "PROD"),
}


def vector_pipe(function: str) -> VectorPipe:
    """Return the pipe of an operation such as TMULS. Logic, moves and converts are "integer"."""
    stem = function.removesuffix("S")
    return next((pipe for pipe, stems in _STEMS.items() if stem.endswith(stems)), "integer")
